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
    '.mp4',
    '.m4v',
    '.mov',
    '.mkv',
    '.webm',
    '.avi',
    '.wmv',
    '.mpg',
    '.mpeg',
    '.ts',
    '.mts',
    '.m2ts',
)
#: FFmpeg detects the format from a file's content, and a playlist would make it open other files
#: and URLs. So only these formats are allowed.
ALLOWED_CONTAINERS = 'mov,matroska,avi,mpeg,mpegts,asf'
#: A video that ends more frames than this before its stated end is truncated.
MAX_MISSING_FRAMES = 2
#: The frames per second of a video that states none.
DEFAULT_RATE = Fraction(25)
#: The unit of a written video's timestamps, in seconds.
TIME_BASE = Fraction(1, 90_000)
#: FFmpeg's code for BT.709, the colour standard of HD video.
BT709 = 1
#: FFmpeg's code for a video that states no colour standard.
UNSPECIFIED_COLORSPACE = 2
#: FFmpeg's code for the limited (TV) range of pixel values.
LIMITED_RANGE = 1
#: Players assume BT.709 for a video that is taller than this and states no colour standard.
MAX_SD_HEIGHT = 576


def is_video(path: Path) -> bool:
    """Return True if a path has the suffix of a video. The file is not opened."""
    return path.suffix.lower() in VIDEO_SUFFIXES


def count_frames(path: Path) -> int:
    """Return about how many frames a video has, for showing progress, or 0 if it is unreadable."""
    with suppress(InputError), _open_stream(path) as stream:
        return stream.frames or round(_stated_duration(stream) * _frame_rate(stream))
    return 0


def read_frames(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Yield each frame in BGR, as a player shows it, with its time in seconds.

    If the file is truncated or damaged, this raises after the last frame that can be decoded.
    """
    with _open_stream(path) as stream:
        frame_duration = 1 / _frame_rate(stream)
        start = (stream.start_time or 0) * stream.time_base
        time = -frame_duration
        end = Fraction(0)
        damaged_count = 0
        matrix = None
        for packet in stream.container.demux(stream):
            timestamp = packet.dts if packet.pts is None else packet.pts
            if timestamp is not None:
                end = max(end, (timestamp + (packet.duration or 0)) * stream.time_base - start)
            try:
                frames = packet.decode()
            except _import_av().FFmpegError:
                damaged_count += 1
                continue
            for frame in frames:
                # If a timestamp is missing or does not increase, the frame rate sets the time.
                stated = time if frame.pts is None else frame.pts * stream.time_base - start
                time = stated if stated > time else time + frame_duration
                matrix = matrix or _display_matrix(frame)
                pixels = _to_bgr(frame, stream.sample_aspect_ratio or Fraction(1))
                yield _orient(pixels, matrix), round(float(time), 4)
        has_no_frames = time < 0
        if (
            has_no_frames
            or end + MAX_MISSING_FRAMES * frame_duration < _stated_duration(stream)
            or _is_truncated_avi(path)
        ):
            raise InputError(
                f'{path} is truncated: it ends after {float(end):.1f} s. Copy it again.'
            )
        if damaged_count:
            raise InputError(f'{path} has {damaged_count} damaged frames, left out. Copy it again.')


def _to_bgr(frame: Any, pixel_aspect: Fraction) -> np.ndarray:
    """Return a frame as a BGR array, stretched in width so that its pixels are square."""
    is_untagged_hd = frame.colorspace == UNSPECIFIED_COLORSPACE and frame.height > MAX_SD_HEIGHT
    is_709 = frame.colorspace == BT709 or (is_untagged_hd and frame.format.name == 'yuv420p')
    standards = dict(src_colorspace='itu709', dst_colorspace='itu601') if is_709 else {}
    return frame.to_ndarray(format='bgr24', width=round(frame.width * pixel_aspect), **standards)


def _display_matrix(frame: Any) -> list[int]:
    """Return the rotation and mirroring that a frame states, as ``[a, b, c, d]``.

    A player shows the pixel (x, y) at (ax + cy, bx + dy).
    """
    data = frame.side_data.get('DISPLAYMATRIX')
    return [1, 0, 0, 1] if data is None else np.frombuffer(data, np.int32)[[0, 1, 3, 4]].tolist()


def _orient(pixels: np.ndarray, matrix: list[int]) -> np.ndarray:
    """Return an image mirrored and rotated by quarter turns, as its display matrix says."""
    a, b, c, d = matrix
    x_direction, y_direction = a, d
    if abs(b) > abs(a):
        pixels = pixels.swapaxes(0, 1)
        x_direction, y_direction = c, b
    if y_direction < 0:
        pixels = pixels[::-1]
    if x_direction < 0:
        pixels = pixels[:, ::-1]
    return np.ascontiguousarray(pixels)


class VideoWriter:
    """Writes an H.264 MP4 that browsers and phones can play. Each frame keeps its time.

    Args:
        path: The file to write.
        source: The original video, whose frame rate is copied.
        size: The pictures' width and height. H.264 needs even sides, so odd ones are rounded up.
    """

    def __init__(self, path: Path, source: Path, size: tuple[int, int]) -> None:
        av = _import_av()
        with _open_stream(source) as original:
            rate = _frame_rate(original)
        self.path = path
        with self._write_errors():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.file = av.open(str(path.absolute()), 'w', options=dict(movflags='faststart'))
        self.stream = self.file.add_stream('h264', rate, dict(preset='veryfast'))
        codec = self.stream.codec_context
        codec.width, codec.height = (side + side % 2 for side in size)
        codec.pix_fmt = 'yuv420p'
        codec.time_base = TIME_BASE
        codec.colorspace = codec.color_primaries = codec.color_trc = BT709
        codec.color_range = LIMITED_RANGE

    def write(self, picture: Image.Image, time: float) -> None:
        """Append an RGB picture as the frame at ``time`` seconds."""
        rgb_frame = _import_av().VideoFrame.from_ndarray(np.asarray(picture), 'rgb24')
        frame = rgb_frame.reformat(
            self.stream.codec_context.width,
            self.stream.codec_context.height,
            'yuv420p',
            src_colorspace='itu601',
            dst_colorspace='itu709',
            dst_color_range=LIMITED_RANGE,
        )
        frame.pts = round(time / TIME_BASE)
        frame.time_base = TIME_BASE
        with self._write_errors():
            self.file.mux(self.stream.encode(frame))

    def close(self) -> None:
        """Write the frames that the encoder still holds, and close the file."""
        with self._write_errors(), self.file:
            self.file.mux(self.stream.encode())

    def _write_errors(self) -> AbstractContextManager:
        """Return a context that turns a failure to write the file into an ``InputError``."""
        errors = OSError, _import_av().FFmpegError
        return as_input_error(
            errors, f'{self.path} cannot be written', 'Make room or fix the folder.'
        )


@contextmanager
def _open_stream(path: Path) -> Iterator[Any]:
    """Open a file's first video stream. Within the context, FFmpeg raises ``InputError``s."""
    av = _import_av()
    cause = f'{path} is truncated, damaged or not a video'
    # Before version 19, which has no such argument, PyAV refuses a title that is not UTF-8.
    tolerance = dict(metadata_errors='ignore') if int(av.__version__.split('.')[0]) < 19 else {}
    with (
        as_input_error(av.FFmpegError, cause, 'Copy it again.'),
        av.open(
            str(path.absolute()),
            container_options=dict(format_whitelist=ALLOWED_CONTAINERS),
            **tolerance,
        ) as file,
    ):
        if not file.streams.video:
            raise InputError(f'{path} has no pictures. Give a video.')
        yield file.streams.video[0]


def _frame_rate(stream: Any) -> Fraction:
    return stream.average_rate or stream.guessed_rate or DEFAULT_RATE


def _stated_duration(stream: Any) -> Fraction:
    """Return the seconds of video that a Matroska or MP4/MOV file states, and otherwise 0."""
    # Matroska states a duration as a clock time, which counts from 0 and not from the first frame.
    if clock := stream.metadata.get('DURATION'):
        with suppress(ValueError):
            hours, minutes, seconds = map(Fraction, clock.split(':'))
            start = (stream.start_time or 0) * stream.time_base
            return 3600 * hours + 60 * minutes + seconds - start
    if stream.container.format.name.startswith('mov'):
        return (stream.duration or 0) * stream.time_base
    return Fraction(0)


def _is_truncated_avi(path: Path) -> bool:
    """Return True if a file is shorter than its RIFF chunks state.

    An AVI's count of frames proves nothing: it includes dropped frames, and may be a placeholder.
    """
    with path.open('rb') as file:
        while (header := file.read(8)).startswith(b'RIFF'):
            length = int.from_bytes(header[4:], 'little')
            if length == 0xFFFFFFFF:  # A file that was written to a pipe states no length.
                return False
            if file.seek(length, 1) > path.stat().st_size:
                return True
    return False


def _import_av() -> Any:
    """Return the PyAV module, or raise an ``InputError`` that says how to install it."""
    if not installed('av'):
        raise InputError('Video needs PyAV. Run `pip install av`.')
    import av

    return av
