"""Decoding of video, through the FFmpeg that is installed. A field's content decides its format.

Frames are turned as players turn them, and converted by the stream's own colour matrix and range.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

from . import _core
from ._codecs import Decoder, Format, as_format
from ._crops import Interpolation, Normalization, Size, decoder_for
from ._native import Binder
from ._options import Limits
from .audio import Conversion
from .augment import Augmentation
from .image import rgb8

__all__ = ["Clip", "clip", "decode", "decoder", "duration", "random_resized_crop", "resize_center_crop"]


@dataclass(frozen=True)
class Clip:
    """Which frames to take of a video. All videos that one decoder matches get the frames of the same times.

    In `Pipeline.windows` a clip starts with the window, and without a `rate` its frames lie evenly over it.
    """

    frames: int = 16
    _: KW_ONLY
    stride: int = 1
    """It takes every n-th frame."""
    rate: float | None = None
    """In place of the stride, frames a second. It takes the frame that is on the screen at each of those times."""
    start: Literal["random", "beginning", "middle", "spread"] = "random"
    """With "spread", the frames lie evenly from the first to the last, whatever the stride or the rate."""
    when_short: Literal["repeat_last", "loop", "fail"] = "repeat_last"
    sound: Conversion | None = None
    """Adds "<field>.waveform", the sound from the clip's first frame to the end of its last."""


def decoder(*, format: Format | str = rgb8, sound: Conversion | None = None) -> Decoder:
    """Decodes every video field to a dict of all its "frames" and their "times" in seconds.

    With `sound`, the dict also has "waveform" and "rate". The waveform of a video without sound has no frames.
    """
    return decoder_for(decoder, locals())


def decode(
    data: bytes,
    start: float = 0,
    end: float | None = None,
    *,
    rate: float | None = None,
    format: Format | str = rgb8,
    limits: Limits | None = None,
) -> dict[str, Any]:
    """Decodes a video from `start` to `end`, in seconds from its first frame, to a dict of "frames" and "times".

    It gives all frames that are on the screen in that range, or with a `rate` so many a second. The result ends early
    if the video does.
    """
    options = {"start": start, "end": end, "rate": rate, "format": as_format(format), "limits": limits or Limits()}
    return _core.decode_video(data, Binder()(options))


def duration(data: bytes, *, limits: Limits | None = None) -> float:
    """The seconds from a video's first frame to the end of its last. It decodes none."""
    return _core.video_duration(data, Binder()({"limits": limits or Limits()}))


def clip(field: str, clip: Clip, *, format: Format | str = rgb8) -> Decoder:
    """Decodes only a clip of `field`, to a plain array of whole frames. The sample gains "<field>.times"."""
    return decoder_for(_clip, locals())


_clip = clip  # Inside that function, its parameter hides its name.


def random_resized_crop(
    field: str,
    clip: Clip,
    size: Size,
    *,
    scale: tuple[float, float] = (0.08, 1.0),
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
    flip: float = 0.5,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    box: bool = False,
    augment: Sequence[Augmentation] = (),
) -> Decoder:
    """As `clip`, with one crop for all frames, which is drawn as `image.random_resized_crop` draws it."""
    return decoder_for(random_resized_crop, locals())


def resize_center_crop(
    field: str,
    clip: Clip,
    shorter_side: int,
    size: Size,
    *,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    box: bool = False,
    augment: Sequence[Augmentation] = (),
) -> Decoder:
    """As `clip`, with the crop of `image.resize_center_crop`."""
    return decoder_for(resize_center_crop, locals())
