"""Reads and writes video, with PyAV."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..common.errors import InputError, as_input_error
from ..upstream import installed

VIDEO_SUFFIXES = (
    *('.mp4', '.m4v', '.mov', '.mkv', '.webm', '.avi', '.wmv'),
    *('.mpg', '.mpeg', '.ts', '.mts', '.m2ts'),
)
#: FFmpeg goes by a file's content, and its playlist formats would open other files and addresses.
CONTAINERS = 'mov,matroska,avi,mpeg,mpegts,asf'
#: A video that ends more frames than this before its stated end is truncated.
MISSING_FRAMES = 2
DEFAULT_RATE, TIME_BASE = Fraction(25), Fraction(1, 90_000)
#: FFmpeg's numbers for the colour standard of HD video, for none stated, and for limited range.
BT709, UNSTATED, LIMITED_RANGE = 1, 2, 1
#: Players take an untagged video of more rows than this for BT.709.
MAX_SD_HEIGHT = 576


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def count_frames(path: Path) -> int:
    """About how many frames a video has, for showing progress."""
    with suppress(InputError), _open(path) as stream:
        return stream.frames or round(_stated_duration(stream) * _rate(stream))
    return 0


def read_frames(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each frame in BGR, as a player shows it, with its time in seconds.

    If the file is truncated or damaged, this raises after the last frame that can be decoded.
    """
    with _open(path) as stream:
        step, start = 1 / _rate(stream), (stream.start_time or 0) * stream.time_base
        time, end, damaged, matrix = -step, Fraction(0), 0, None
        for packet in stream.container.demux(stream):
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, (stamp + (packet.duration or 0)) * stream.time_base - start)
            try:
                frames = packet.decode()
            except _import_av().FFmpegError:
                frames, damaged = [], damaged + 1
            for frame in frames:
                stated = time if frame.pts is None else frame.pts * stream.time_base - start
                time = stated if stated > time else time + step
                matrix = matrix or _display_matrix(frame)
                pixels = _to_bgr(frame, stream.sample_aspect_ratio or Fraction(1))
                yield _transformed(pixels, matrix), round(float(time), 4)
        if time < 0 or end + MISSING_FRAMES * step < _stated_duration(stream) or _is_cut_avi(path):
            raise InputError(
                f'{path} is truncated: it ends after {float(end):.1f} s. Copy it again.'
            )
        if damaged:
            raise InputError(f'{path} has {damaged} damaged frames, left out. Copy it again.')


def _to_bgr(frame: Any, pixel_aspect: Fraction) -> np.ndarray:
    """Return a frame's colours, in square pixels."""
    is_untagged_hd = frame.colorspace == UNSTATED and frame.height > MAX_SD_HEIGHT
    is_709 = frame.colorspace == BT709 or (is_untagged_hd and frame.format.name == 'yuv420p')
    standards = dict(src_colorspace='itu709', dst_colorspace='itu601') if is_709 else {}
    return frame.to_ndarray(format='bgr24', width=round(frame.width * pixel_aspect), **standards)


def _display_matrix(frame: Any) -> list[int]:
    """Return a, b, c and d, by which a player shows the pixel (x, y) at (ax + cy, bx + dy)."""
    data = frame.side_data.get('DISPLAYMATRIX')
    return [1, 0, 0, 1] if data is None else np.frombuffer(data, np.int32)[[0, 1, 3, 4]].tolist()


def _transformed(pixels: np.ndarray, matrix: list[int]) -> np.ndarray:
    a, b, c, d = matrix
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


class VideoWriter:
    """H.264 in an MP4, as browsers and phones play it. Each frame keeps its time."""

    def __init__(self, path: Path, source: Path, size: tuple[int, int]) -> None:
        av = _import_av()
        with _open(source) as original:
            rate = _rate(original)
        self.path = path
        with self._writing():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = av.open(str(path.absolute()), 'w', options=dict(movflags='faststart'))
        self.stream = self.file.add_stream('h264', rate, dict(preset='veryfast'))
        self.stream.width, self.stream.height = (side + side % 2 for side in size)
        self.stream.pix_fmt, self.stream.codec_context.time_base = 'yuv420p', TIME_BASE
        codec = self.stream.codec_context
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = LIMITED_RANGE

    def write(self, picture: Image.Image, time: float) -> None:
        frame = (
            _import_av()
            .VideoFrame.from_ndarray(np.asarray(picture), 'rgb24')
            .reformat(
                self.stream.width,
                self.stream.height,
                'yuv420p',
                src_colorspace='itu601',
                dst_colorspace='itu709',
                dst_color_range=LIMITED_RANGE,
            )
        )
        frame.pts, frame.time_base = round(time / TIME_BASE), TIME_BASE
        with self._writing():
            self.file.mux(self.stream.encode(frame))

    def close(self) -> None:
        with self._writing(), self.file:
            self.file.mux(self.stream.encode())

    def _writing(self) -> AbstractContextManager:
        errors, remedy = (OSError, _import_av().FFmpegError), 'Make room or fix the folder.'
        return as_input_error(errors, f'{self.path} cannot be written', remedy)


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    av, cause = _import_av(), f'{path} is truncated, damaged or not a video'
    with (
        as_input_error(av.FFmpegError, cause, 'Copy it again.'),
        av.open(
            str(path.absolute()),
            container_options=dict(format_whitelist=CONTAINERS),
            metadata_errors='ignore',
        ) as file,
    ):
        if not file.streams.video:
            raise InputError(f'{path} has no pictures. Give a video.')
        yield file.streams.video[0]


def _rate(stream: Any) -> Fraction:
    return stream.average_rate or stream.guessed_rate or DEFAULT_RATE


def _stated_duration(stream: Any) -> Fraction:
    """0 where the file does not say how long its pictures last."""
    if clock := stream.metadata.get('DURATION'):  # Matroska's, which counts from 0
        with suppress(ValueError):
            hours, minutes, seconds = map(Fraction, clock.split(':'))
            start = (stream.start_time or 0) * stream.time_base
            return 3600 * hours + 60 * minutes + seconds - start
    return (
        (stream.duration or 0) * stream.time_base * stream.container.format.name.startswith('mov')
    )


def _is_cut_avi(path: Path) -> bool:
    """Return True if a file is shorter than its RIFF chunks state.

    An AVI's count of frames proves nothing: it includes dropped frames, and may be a placeholder.
    """
    with path.open('rb') as file:
        while (header := file.read(8)).startswith(b'RIFF'):
            if (length := int.from_bytes(header[4:], 'little')) == 0xFFFFFFFF:  # written to a pipe
                return False
            if file.seek(length, 1) > path.stat().st_size:
                return True
    return False


def _import_av() -> Any:
    if not installed('av'):
        raise InputError('Video needs PyAV. Run `pip install av`.')
    import av

    return av
