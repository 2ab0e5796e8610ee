"""What the crops of images and of videos share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ._codecs import Decoder, as_format
from ._errors import UsageError
from ._native import call_text
from .augment import _checked

Interpolation = Literal["bilinear", "bicubic"]
Size = int | tuple[int, int]

# Crops of videos, and `decode`, do not have all the options.
_DEFAULTS: dict[str, Any] = {
    "dct_scaling": True,
    "check_whole_file": True,
    "masks": (),
    "photos": (),
    "box": False,
    "into": None,
}


@dataclass(frozen=True)
class Normalization:
    """Subtracts `mean` from each channel's value, which runs from 0 to 1, and divides it by `deviation`."""

    mean: Sequence[float]
    deviation: Sequence[float]


def native_options(arguments: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = _DEFAULTS | arguments | {"format": as_format(arguments["format"])}
    for name in ("masks", "photos"):
        options[name] = [options[name]] if isinstance(options[name], str) else list(options[name])
    options["augment"] = _checked(options.get("augment", ()))
    if "size" in options:
        options["size"] = _sides(options["size"])
    if "sizes" in options:
        options["sizes"] = [_sides(size) for size in options["sizes"]]
    return options


def decoder_for(function: Any, arguments: dict[str, Any]) -> Decoder:
    kind = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
    return Decoder(kind, native_options(arguments), call_text(kind, arguments, function.__kwdefaults__))


def _sides(size: Size) -> dict[str, int]:
    sides = tuple(size) if isinstance(size, Sequence) else (size, size)
    if len(sides) != 2:
        raise UsageError(f"a size cannot be {size!r}; give one number, or (height, width)")
    return {"height": sides[0], "width": sides[1]}
