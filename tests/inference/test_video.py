import json
from fractions import Fraction

import cv2
import numpy as np
import pytest

from lct_mm import InputError
from lct_mm.inference.video import read_frames

av = pytest.importorskip('av')
#: In tenths of a second. A phone's frames come unevenly.
TIMES = [*range(15), *range(16, 26, 2)]


def write_clip(path, codec='h264', times=TIMES, size=(96, 64), **options):
    noise = np.random.default_rng(0)
    with av.open(str(path), 'w', options=options) as file:
        stream = file.add_stream(codec, 10)
        stream.width, stream.height = size
        for time in times:
            pixels = noise.integers(60, size=(*size[::-1], 3), dtype=np.uint8)
            pixels[..., 0] += 190
            frame = av.VideoFrame.from_ndarray(pixels, 'rgb24')
            frame.pts, frame.time_base = time, Fraction(1, 10)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def records(project):
    return json.loads((project.root / 'out/predictions.json').read_text())['images']


def test_a_video_gives_a_result_for_each_frame_and_an_mp4_with_its_timing(trained):
    write_clip(trained.data / 'val2017/clip.mkv', 'mpeg4', size=(301, 201))
    trained.predict(trained.last, trained.data / 'val2017', '--score-thr', 0).ok()
    frames = [each for each in records(trained) if 'frame' in each]
    assert len(records(trained)) == 3 + len(frames)
    assert [(each['frame'], round(10 * each['time'])) for each in frames] == list(enumerate(TIMES))
    with av.open(str(out := trained.root / 'out' / frames[0]['picture'])) as file:
        stream = file.streams.video[0]
        assert (out.suffix, stream.codec.name, stream.pix_fmt) == ('.mp4', 'h264', 'yuv420p')
        assert [round(10 * frame.time) for frame in file.decode(stream)] == TIMES
    _, picture = cv2.VideoCapture(str(out)).read()
    assert picture.shape == (202, 302, 3)
    assert np.median(picture, axis=(0, 1)).argmax() == 2  # red, as it was


@pytest.mark.parametrize(
    ('name', 'codec', 'options'),
    [('a.mp4', 'h264', dict(movflags='faststart')), ('a.mkv', 'h264', {}), ('a.avi', 'mpeg4', {})],
)
def test_a_truncated_video_is_named_and_its_frames_so_far_are_kept(trained, name, codec, options):
    clip = write_clip(trained.root / name, codec, range(40), **options)
    assert len(list(read_frames(clip))) == 40
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size * 2 // 3])
    trained.predict(trained.last, clip).refused(name, 'truncated')
    *frames, last = records(trained)
    assert 'error' in last
    assert 2 < len(frames) < 40
    assert len(list(read_frames(trained.root / 'out' / frames[0]['picture']))) == len(frames)


def test_a_phones_video_is_turned_upright(tmp_path):
    content = bytearray(write_clip(path := tmp_path / 'a.mp4').read_bytes())
    matrix = content.index(b'tkhd') + 44
    content[matrix : matrix + 20] = np.array([0, 65536, 0, -65536, 0], '>i4').tobytes()
    stored, _ = next(read_frames(path))
    path.write_bytes(content)
    assert np.array_equal(next(read_frames(path))[0], np.rot90(stored, -1))


def test_a_playlist_under_a_videos_name_opens_no_other_file(tmp_path):
    write_clip(tmp_path / 'private.mp4')
    (tmp_path / 'a.mp4').write_text('ffconcat version 1.0\nfile private.mp4\n')
    with pytest.raises(InputError, match='not a video'):
        next(read_frames(tmp_path / 'a.mp4'))
