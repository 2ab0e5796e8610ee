"""Decoding of video, through the FFmpeg that is installed. A field's content decides its format.

Frames are turned as players turn them, and converted by the stream's own colour matrix and range.
"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from ._codecs import Decoder, Format
from ._crops import Interpolation, Normalization, Size, decoder_for
from .audio import Conversion
from .augment import Augmentation
from .image import rgb8

__all__ = ["Clip", "clip", "decoder", "random_resized_crop", "resize_center_crop"]


@dataclass(frozen=True)
class Clip:
    """Which frames to take of a video."""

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
