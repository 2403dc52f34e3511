"""Reads and writes video, with PyAV."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError, as_input_error
from ..upstream import installed

VIDEO_SUFFIXES = ('.mp4', '.m4v', '.mov', '.mkv', '.webm', '.avi', '.mpg', '.mpeg', '.mts', '.wmv')
#: FFmpeg goes by a file's content, and its playlist formats would open other files and addresses.
CONTAINERS = 'mov,matroska,avi,mpeg,mpegts,asf'
#: A video that ends more frames than this before its stated end is truncated.
MISSING_FRAMES = 2
DEFAULT_RATE, TIME_BASE = Fraction(25), Fraction(1, 90_000)


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEO_SUFFIXES


def count_frames(path: Path) -> int:
    """About how many frames a video has, for showing progress."""
    with suppress(InputError), _open(path) as stream:
        return stream.frames or round(_stated_duration(stream) * _rate(stream))
    return 0


def read_frames(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Each frame as upright BGR, with its time in seconds. Raises where the file breaks off."""
    with _open(path) as stream:
        step, start = 1 / _rate(stream), (stream.start_time or 0) * stream.time_base
        time, end = -step, Fraction(0)
        for packet in stream.container.demux(stream):
            if (stamp := packet.dts if packet.pts is None else packet.pts) is not None:
                end = max(end, (stamp + (packet.duration or 0)) * stream.time_base - start)
            for frame in packet.decode():
                stated = time if frame.pts is None else frame.pts * stream.time_base - start
                time = stated if stated > time else time + step
                pixels = np.rot90(frame.to_ndarray(format='bgr24'), round(frame.rotation / 90))
                yield np.ascontiguousarray(pixels), round(float(time), 4)
        if time < 0 or end + MISSING_FRAMES * step < (duration := _stated_duration(stream)):
            whole = f' of its {float(duration):.1f} s' if time >= 0 else ' s'
            raise InputError(
                f'{path} is truncated: it ends after {float(end):.1f}{whole}. Copy it again.'
            )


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

    def write(self, picture: Image.Image, time: float) -> None:
        frame = _import_av().VideoFrame.from_ndarray(np.asarray(picture), 'rgb24')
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
    if (
        kind := stream.container.format.name
    ) == 'avi':  # FFmpeg shortens its duration to what is there
        return stream.frames * stream.time_base
    if clock := stream.metadata.get('DURATION'):  # Matroska's, which counts from 0
        with suppress(ValueError):
            hours, minutes, seconds = map(Fraction, clock.split(':'))
            start = (stream.start_time or 0) * stream.time_base
            return 3600 * hours + 60 * minutes + seconds - start
    return (stream.duration or 0) * stream.time_base * kind.startswith('mov')


def _import_av() -> Any:
    if not installed('av'):
        raise InputError('Video needs PyAV. Run `pip install av`.')
    import av

    return av
