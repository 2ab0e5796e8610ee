"""Decoding and cropping of JPEG, PNG, GIF, WebP and AVIF images. A field's content decides its format."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy.typing as npt

from . import _core
from ._codecs import Decoder, Format
from ._crops import Interpolation, Normalization, Size, decoder_for, native_options
from ._native import Binder
from ._options import Limits
from .augment import Augmentation

__all__ = [
    "Format",
    "Native",
    "Normalization",
    "Views",
    "decode",
    "decode_resized",
    "dimensions",
    "imagenet",
    "l",
    "l8",
    "multi_crop",
    "native",
    "prepare_jpeg",
    "random_resized_crop",
    "resize_center_crop",
    "resize_to_bucket",
    "rgb",
    "rgb8",
    "rgba",
    "rgba8",
    "stored",
    "torchl",
    "torchl8",
    "torchrgb",
    "torchrgb8",
    "torchrgba",
    "torchrgba8",
]

# WebDataset's image specs.
l8 = Format("l8")
"""Grey, as uint8."""
rgb8 = Format("rgb8")
"""RGB, as uint8."""
rgba8 = Format("rgba8")
"""RGB and alpha, as uint8."""
l = Format("l")  # noqa: E741
"""Grey, as float32 from 0 to 1."""
rgb = Format("rgb")
"""RGB, as float32 from 0 to 1."""
rgba = Format("rgba")
"""RGB and alpha, as float32 from 0 to 1."""
torchl8 = Format("torchl8")
"""Grey, as uint8, with the channels first."""
torchrgb8 = Format("torchrgb8")
"""RGB, as uint8, with the channels first."""
torchrgba8 = Format("torchrgba8")
"""RGB and alpha, as uint8, with the channels first."""
torchl = Format("torchl")
"""Grey, as float32 from 0 to 1, with the channels first."""
torchrgb = Format("torchrgb")
"""RGB, as float32 from 0 to 1, with the channels first."""
torchrgba = Format("torchrgba")
"""RGB and alpha, as float32 from 0 to 1, with the channels first."""

stored = Format("stored")
"""For pixels that are data: the file's own type and channels, with a palette as its indices. Crops blend nothing."""

imagenet = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
"""The means and deviations of ImageNet's channels."""


def random_resized_crop(
    field: str,
    size: Size,
    *,
    scale: tuple[float, float] = (0.08, 1.0),
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
    flip: float = 0.5,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    dct_scaling: bool = True,
    check_whole_file: bool = True,
    masks: str | Sequence[str] = (),
    photos: str | Sequence[str] = (),
    box: bool = False,
    augment: Sequence[Augmentation] = (),
    into: str | None = None,
) -> Decoder:
    """For training: decodes only a random crop of `field`, resizes it, and may mirror it.

    `size` is the side of a square, or (height, width).
    `scale` is the crop's share of the area and `ratio` its width over its height, drawn as torchvision draws them.
    `flip` is the probability of a mirror image. `normalize` needs a float format, such as "torchrgb".
    `augment` lists what `libwds.augment` makes. It is applied in that order, before `normalize`.
    `dct_scaling` allows short cuts in decoding JPEGs, which are faster and a little less exact.
    Without `check_whole_file`, damage below the crop may go unnoticed, which saves reading that part.

    The fields in `masks` and `photos` get the same crop and flip, though their resolution may differ. Masks and depth
    maps are decoded as "stored". `box` adds "<field>.box": the crop's x, y, width and height in the picture, the
    picture's own width and height, and 1 if the crop was mirrored or else 0.

    All fields that `field` matches, such as "jpg" and "cond.jpg", get the same crop too. `into` is as for `native`.
    """
    return decoder_for(random_resized_crop, locals())


def resize_center_crop(
    field: str,
    shorter_side: int,
    size: Size,
    *,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    dct_scaling: bool = True,
    check_whole_file: bool = True,
    masks: str | Sequence[str] = (),
    photos: str | Sequence[str] = (),
    box: bool = False,
    augment: Sequence[Augmentation] = (),
    into: str | None = None,
) -> Decoder:
    """For evaluation: resizes `field` so that its shorter side is `shorter_side`, and takes the central part.

    The options are those of `random_resized_crop`.
    """
    return decoder_for(resize_center_crop, locals())


def resize_to_bucket(
    field: str,
    sizes: Sequence[Size],
    *,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    dct_scaling: bool = True,
    check_whole_file: bool = True,
    masks: str | Sequence[str] = (),
    photos: str | Sequence[str] = (),
    box: bool = False,
    augment: Sequence[Augmentation] = (),
    into: str | None = None,
) -> Decoder:
    """For aspect-ratio buckets: decodes each picture straight to the (height, width) whose shape is nearest its own.

    It takes the largest central part of that shape. Batch the results with `bucketed(by_shape(field), n)`.
    """
    return decoder_for(resize_to_bucket, locals())


class Native(Decoder):
    """The decoder that `native` makes. It also tells what sizes it will give."""

    def sizes(self, sample: Mapping[str, Any]) -> list[tuple[int, int]]:
        """The (height, width) that each picture of an undecoded sample will get, in order. It reads only headers."""
        return _core.native_sizes(sample, Binder()(self.arguments))

    def size(self, height: int, width: int) -> tuple[int, int]:
        """The (height, width) that a picture of that size will get."""
        return _core.native_size(Binder()({**self.arguments, "size": {"height": height, "width": width}}))


def native(
    field: str,
    *,
    multiple: int = 28,
    min_pixels: int | None = None,
    max_pixels: int = 28 * 28 * 1280,
    into: str | None = None,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bicubic",
    dct_scaling: bool = True,
    augment: Sequence[Augmentation] = (),
) -> Native:
    """For vision-language models: decodes whole pictures in their own shape, to the sizes of Qwen2-VL's processor.

    Both sides are rounded to a `multiple`, and then scaled alike if the pixels are too few or too many. By default
    `min_pixels` is 56 * 56, or `max_pixels` if that is less.

    `field` may be a pattern, such as "*.jpg;*.png". With `into`, the pictures of all matching fields become one list
    of that name, in which "2.jpg" comes before "10.jpg". A sample with none gets an empty list. The decoder works alike
    before `packed_samples` and after it.
    """
    made = decoder_for(native, locals())
    return Native(made.kind, made.arguments, made.text)


@dataclass(frozen=True)
class Views:
    """Random crops of one kind, for `multi_crop`. They become the field `field`.

    With a `count`, so many are stacked along a new first dimension. The rest is as in `random_resized_crop`.
    """

    field: str
    size: Size
    _: KW_ONLY
    count: int | None = None
    scale: tuple[float, float] = (0.08, 1.0)
    ratio: tuple[float, float] = (3 / 4, 4 / 3)
    flip: float = 0.5
    format: Format | str = rgb8
    normalize: Normalization | None = None
    interpolation: Interpolation = "bilinear"
    dct_scaling: bool = True
    check_whole_file: bool = True
    box: bool = False
    augment: Sequence[Augmentation] = ()


def multi_crop(field: str, views: Sequence[Views]) -> Decoder:
    """For self-supervised training: decodes `field` once, and takes several random crops. Their fields replace it."""
    if not isinstance(views, Sequence) or not all(isinstance(own, Views) for own in views):
        raise TypeError('multi_crop() takes a list of views, as in [Views("a", 224), Views("b", 96, count=8)]')
    arguments = {"field": field, "views": [native_options(vars(own)) for own in views]}
    return Decoder("image.multi_crop", arguments, f"image.multi_crop({field!r}, {list(views)!r})")


def prepare_jpeg(
    data: bytes,
    *,
    restart_markers: bool = False,
    max_side: int | None = None,
    quality: int | None = None,
    convert: bool = False,
    limits: Limits | None = None,
) -> bytes:
    """Rewrites a JPEG so that it is quicker to crop, as `wds reshard` does.

    `restart_markers` changes no pixel. A picture whose longer side is above `max_side` is shrunk, and encoded with
    `quality` or else with 90. Other pictures get `quality` too, where that makes their files smaller.

    A file of any other format is returned as it is. With `convert` it becomes a JPEG too, which has the colours
    that "rgb8" gives and the same orientation. Alpha, further frames and other metadata are then lost.
    """
    options = {"restart_markers": restart_markers, "max_side": max_side, "quality": quality, "convert": convert}
    return _core.prepare_jpeg(data, Binder()(options | {"limits": limits or Limits()}))


def dimensions(data: bytes, *, upright: bool = False) -> tuple[int, int]:
    """An image's height and width, from its header alone. With `upright`, they are those after EXIF rotation."""
    return _core.image_dimensions(data, upright)


def decode(data: bytes, format: Format | str = rgb8, *, limits: Limits | None = None) -> npt.NDArray[Any]:
    """Decodes one image."""
    return _decode(data, {"format": format, "limits": limits})


def decode_resized(
    data: bytes,
    crop: tuple[int, int, int, int],
    width: int,
    height: int,
    *,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    dct_scaling: bool = True,
    limits: Limits | None = None,
) -> npt.NDArray[Any]:
    """Decodes only the rectangle `crop`, which is (x, y, width, height), and resizes it."""
    return _decode(data, locals())


def _decode(data: bytes, arguments: dict[str, Any]) -> npt.NDArray[Any]:
    arguments = native_options(arguments) | {"limits": arguments["limits"] or Limits()}
    picture: npt.NDArray[Any] = _core.decode_image(data, Binder()(arguments))
    return picture
