import json
from fractions import Fraction

import cv2
import numpy as np
import pytest
from PIL import Image

from lct_mm import InputError
from lct_mm.inference.video import VideoWriter, is_video, read_frames

av = pytest.importorskip('av')
#: In tenths of a second. A phone's frames come unevenly.
TIMES = [*range(15), *range(16, 26, 2)]


def write_clip(path, codec='h264', times=TIMES, size=(96, 64), aspect=1, **options):
    noise = np.random.default_rng(0)
    with av.open(str(path), 'w', options=options) as file:
        stream = file.add_stream(codec, 10)
        stream.codec_context.width, stream.codec_context.height = size
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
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
        assert (out.suffix, stream.codec_context.name, stream.codec_context.pix_fmt) == (
            '.mp4',
            'h264',
            'yuv420p',
        )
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


@pytest.mark.parametrize(
    ('matrix', 'shown'),
    [
        ([0, 1, 0, -1, 0], lambda stored: np.rot90(stored, -1)),
        ([0, -1, 0, 1, 0], np.rot90),
        ([-1, 0, 0, 0, -1], lambda stored: np.rot90(stored, 2)),
        ([-1, 0, 0, 0, 1], np.fliplr),
        ([1, 0, 0, 0, -1], np.flipud),
        ([0, 1, 0, 1, 0], lambda stored: stored.swapaxes(0, 1)),
    ],
)
def test_a_phones_video_is_turned_and_mirrored_as_it_states(matrix, shown, tmp_path):
    content = bytearray(write_clip(path := tmp_path / 'a.mp4').read_bytes())
    at = content.index(b'tkhd') + 44
    content[at : at + 20] = (np.array(matrix) << 16).astype('>i4').tobytes()
    stored = [pixels for pixels, _ in read_frames(path)]
    path.write_bytes(content)
    assert np.array_equal([pixels for pixels, _ in read_frames(path)], list(map(shown, stored)))


def test_wide_pixels_are_made_square(tmp_path):
    write_clip(tmp_path / 'a.mp4', aspect=Fraction(4, 3))
    assert next(read_frames(tmp_path / 'a.mp4'))[0].shape == (64, 128, 3)


def test_the_output_is_tagged_bt709_and_reads_back_in_its_colours(tmp_path):
    writer = VideoWriter(out := tmp_path / 'b.mp4', write_clip(tmp_path / 'a.mp4'), (96, 64))
    writer.write(Image.new('RGB', (96, 64), (255, 0, 0)), 0)
    writer.close()
    with av.open(str(out)) as file:
        frame = next(file.decode(video=0))
        assert (frame.colorspace, frame.color_range) == (1, 1)
        assert frame.to_ndarray()[0, 0] == pytest.approx(63, abs=1)  # BT.601 has 81 for red
    assert next(read_frames(out))[0][9, 9].tolist() == pytest.approx([0, 0, 255], abs=3)


def test_an_avi_that_counts_more_frames_than_it_stores_is_whole(tmp_path):
    content = bytearray(write_clip(path := tmp_path / 'a.avi', 'mpeg4', range(20)).read_bytes())
    at = content.index(b'strh') + 40
    content[at : at + 4] = (1 << 30).to_bytes(4, 'little')
    path.write_bytes(content)
    assert len(list(read_frames(path))) == 20


def test_a_transport_stream_is_a_video(tmp_path):
    assert is_video(path := write_clip(tmp_path / 'a.ts'))
    assert len(list(read_frames(path))) == len(TIMES)


def test_the_frames_after_a_damaged_packet_are_kept(tmp_path):
    content = bytearray(write_clip(path := tmp_path / 'a.mp4', times=range(40)).read_bytes())
    with av.open(str(path)) as file:
        at = list(file.demux(video=0))[10].pos
    content[at : at + 16] = b'\xff' * 16
    path.write_bytes(content)
    frames = []
    with pytest.raises(InputError, match='1 damaged'):
        frames.extend(read_frames(path))
    assert len(frames) >= 38


def test_a_playlist_under_a_videos_name_opens_no_other_file(tmp_path):
    write_clip(tmp_path / 'private.mp4')
    (tmp_path / 'a.mp4').write_text('ffconcat version 1.0\nfile private.mp4\n')
    with pytest.raises(InputError, match='not a video'):
        next(read_frames(tmp_path / 'a.mp4'))


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    with av.open(str(path := tmp_path / 'clip.mp4'), 'w') as file:
        stream = file.add_stream('h264', 25)
        stream.codec_context.width = stream.codec_context.height = 64
        file.metadata['title'] = stream.metadata['handler_name'] = 'Cafe au lait'
        frame = av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8), 'rgb24')
        file.mux([*stream.encode(frame), *stream.encode()])
    assert b'Cafe' in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b'Cafe', 'Café'.encode('latin-1')))
    assert len(list(read_frames(path))) == 1
