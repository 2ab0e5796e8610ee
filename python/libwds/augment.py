"""Random changes to cropped pictures, with the meanings and distributions of torchvision's transforms.

List them in a crop's `augment`. They run natively, and each sample's seed decides what they draw.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import numpy.typing as npt

from . import _core
from ._errors import UsageError
from ._native import Binder, call_text

__all__ = [
    "Augmentation",
    "Operation",
    "apply",
    "color_jitter",
    "fixed",
    "gaussian_blur",
    "grayscale",
    "rand_augment",
    "random_erasing",
    "solarize",
    "trivial_augment",
]

Warping = Literal["nearest", "bilinear"]
Colour = int | tuple[int, int, int]


class Operation(NamedTuple):
    """One change that an augmentation has drawn. `fixed` lists the kinds, and says what their amounts mean."""

    kind: str
    amount: float
    area: tuple[int, int, int, int]


@dataclass(frozen=True, repr=False)
class Augmentation:
    """Draws the changes for one picture. Make one with the functions of this module."""

    kind: str
    arguments: Mapping[str, Any]
    text: str = field(compare=False)

    def draw(self, height: int, width: int, *, seed: int = 0) -> list[Operation]:
        """What `apply` would do to a picture of that size with that seed."""
        arguments = {"augment": [self], "height": height, "width": width, "seed": seed}
        return [Operation(*drawn) for drawn in _core.draw_operations(Binder()(arguments))]

    def __repr__(self) -> str:
        return self.text


def color_jitter(
    *, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0, probability: float = 1
) -> Augmentation:
    """Applies four changes in a random order.

    A brightness of 0.4 draws a factor from 0.6 to 1.4, and a hue of 0.1 turns the colour wheel by -0.1 to 0.1.
    """
    return _made(color_jitter, locals())


def grayscale(*, probability: float = 0.1) -> Augmentation:
    """Makes a picture grey, and keeps its three channels."""
    return _made(grayscale, locals())


def gaussian_blur(*, kernel: int = 23, sigma: tuple[float, float] = (0.1, 2), probability: float = 1) -> Augmentation:
    """Blurs with a standard deviation that is drawn from the range `sigma`. `kernel` is the filter's odd width."""
    return _made(gaussian_blur, locals())


def solarize(*, threshold: float = 128, probability: float = 0.5) -> Augmentation:
    """Inverts the levels from `threshold` up to 255. It is a level on that scale whatever the crop's format."""
    return _made(solarize, locals())


def rand_augment(
    *, operations: int = 2, magnitude: int = 9, interpolation: Warping = "nearest", fill: Colour = 0
) -> Augmentation:
    """Applies so many of RandAugment's 14 operations, at a magnitude from 0 to 30.

    `interpolation` is for those that move pixels, and `fill` is the colour of what they bring into view.
    """
    return _made(rand_augment, locals())


def trivial_augment(*, interpolation: Warping = "nearest", fill: Colour = 0) -> Augmentation:
    """Applies one of the same 14 operations at a random magnitude, as torchvision's `TrivialAugmentWide` does."""
    return _made(trivial_augment, locals())


def random_erasing(
    *,
    probability: float = 0.5,
    scale: tuple[float, float] = (0.02, 0.33),
    ratio: tuple[float, float] = (0.3, 3.3),
    value: float = 0,
    noise: bool = False,
) -> Augmentation:
    """Erases a rectangle, whose share of the area is drawn from `scale`, and its height over its width from `ratio`.

    It comes last, and `value` is in the units of the finished array: after `normalize`, 0 is the mean colour. With
    `noise` the rectangle gets standard normal noise instead, which needs a float format.
    """
    return _made(random_erasing, locals())


def fixed(
    kind: str,
    amount: float = 1,
    *,
    probability: float = 1,
    kernel: int = 23,
    interpolation: Warping = "nearest",
    fill: Colour = 0,
    area: tuple[int, int, int, int] = (0, 0, 0, 0),
) -> Augmentation:
    """Applies one given operation, for recipes of your own. The kinds, and what their `amount` is:

    - "brightness", "contrast", "saturation", "sharpness": a factor, where 1 changes nothing
    - "hue": a share of the colour wheel, from -0.5 to 0.5
    - "blur": the standard deviation in pixels, for a filter of the width `kernel`
    - "solarize": the lowest level that is inverted; "posterize": the bits that are kept
    - "shear_x", "shear_y": the slope; "translate_x", "translate_y": pixels; "rotate": degrees, anticlockwise
    - "erase": the value for `area`, which is (x, y, width, height)
    - "grayscale", "autocontrast", "equalize": none
    """
    return _made(fixed, locals())


def apply(picture: npt.ArrayLike, augment: Sequence[Augmentation], *, seed: int = 0) -> npt.NDArray[np.uint8]:
    """Augments a copy of a picture that is already decoded, as uint8 of the shape HW or HW3."""
    arguments = Binder()({"augment": _checked(augment), "seed": seed})
    result: npt.NDArray[np.uint8] = _core.augment_picture(np.asarray(picture), arguments)
    return result


def _made(function: Any, arguments: dict[str, Any]) -> Augmentation:
    text = call_text(f"augment.{function.__name__}", arguments, function.__kwdefaults__)
    if isinstance(fill := arguments.get("fill"), int):
        arguments = arguments | {"fill": (fill, fill, fill)}
    if not all(level in range(256) for level in np.ravel(arguments.get("fill", ())).tolist()):
        raise UsageError(f"fill takes whole levels from 0 to 255, whatever the crop's format, not {fill!r}")
    made = Augmentation(function.__name__, arguments, text)
    made.draw(1, 1)  # A wrong argument is then reported on the line that has it.
    return made


def _checked(given: Augmentation | Sequence[Augmentation]) -> list[Augmentation]:
    listed = list(given) if isinstance(given, Sequence) else [given]
    for entry in listed:
        if not isinstance(entry, Augmentation):
            raise TypeError(
                f"augment takes what the functions of libwds.augment return, not {type(entry).__name__}; "
                "put other transforms in a map"
            )
    return listed
