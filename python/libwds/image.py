"""Decoding and cropping of JPEG, PNG, GIF and WebP images. The content of a field decides its format, not its name."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy.typing as npt

from . import _core
from ._codecs import Decoder, Format, as_format
from ._native import Binder, call_text
from ._options import Limits

__all__ = [
    "Format",
    "Normalization",
    "decode",
    "decode_resized",
    "imagenet",
    "l",
    "l8",
    "random_resized_crop",
    "resize_center_crop",
    "rgb",
    "rgb8",
    "rgba",
    "rgba8",
    "torchl",
    "torchl8",
    "torchrgb",
    "torchrgb8",
    "torchrgba",
    "torchrgba8",
]

# WebDataset's image specs. Those with an 8 give uint8, and the others float32 from 0 to 1. Those that start with
# "torch" put the channels first.
l8, rgb8, rgba8 = Format("l8"), Format("rgb8"), Format("rgba8")
l, rgb, rgba = Format("l"), Format("rgb"), Format("rgba")  # noqa: E741
torchl8, torchrgb8, torchrgba8 = Format("torchl8"), Format("torchrgb8"), Format("torchrgba8")
torchl, torchrgb, torchrgba = Format("torchl"), Format("torchrgb"), Format("torchrgba")

Interpolation = Literal["bilinear", "bicubic"]


@dataclass(frozen=True)
class Normalization:
    """Subtracts `mean` from each channel's value, which runs from 0 to 1, and divides it by `deviation`."""

    mean: Sequence[float]
    deviation: Sequence[float]


imagenet = Normalization((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def random_resized_crop(
    field: str,
    size: int,
    *,
    scale: tuple[float, float] = (0.08, 1.0),
    ratio: tuple[float, float] = (3 / 4, 4 / 3),
    flip: float = 0.5,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    dct_scaling: bool = True,
) -> Decoder:
    """For training: decodes only a random crop of `field`, resizes it to a square of `size`, and may mirror it.

    `scale` is the crop's share of the area and `ratio` its width over its height, drawn as torchvision draws them.
    `flip` is the probability of a mirror image. `normalize` needs a float format, such as "torchrgb".
    `dct_scaling` lets a large JPEG be decoded at a reduced size, which is faster and a little less exact.
    """
    return _crop(random_resized_crop, locals())


def resize_center_crop(
    field: str,
    shorter_side: int,
    size: int,
    *,
    format: Format | str = rgb8,
    normalize: Normalization | None = None,
    interpolation: Interpolation = "bilinear",
    dct_scaling: bool = True,
) -> Decoder:
    """For evaluation: resizes `field` so that its shorter side is `shorter_side`, and takes the central square.

    The options are those of `random_resized_crop`.
    """
    return _crop(resize_center_crop, locals())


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


def _crop(function: Any, arguments: dict[str, Any]) -> Decoder:
    kind = f"image.{function.__name__}"
    text = call_text(kind, arguments, function.__kwdefaults__)
    return Decoder(kind, arguments | {"format": as_format(arguments["format"])}, text)


def _decode(data: bytes, arguments: dict[str, Any]) -> npt.NDArray[Any]:
    arguments = arguments | {"format": as_format(arguments["format"]), "limits": arguments["limits"] or Limits()}
    picture: npt.NDArray[Any] = _core.decode_image(data, Binder()(arguments))
    return picture
