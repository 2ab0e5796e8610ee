"""Decoders, and decoding or collating outside a pipeline."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from . import _core
from ._errors import UsageError
from ._functions import Function
from ._native import Binder, call_text
from ._options import Limits, Padding


@dataclass(frozen=True, repr=False)
class Decoder:
    """Turns the bytes of fields into values. Make one with `decoder`, or with `libwds.image`, `audio` or `video`."""

    kind: str
    arguments: Mapping[str, Any]
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text


@dataclass(frozen=True, repr=False)
class Format:
    """The form of a decoded image, such as "rgb8". As a decoder, it applies to every image field."""

    name: str
    exif_rotation: bool = False

    def upright(self) -> "Format":
        """The same format, but each picture is turned as its EXIF data says."""
        return Format(self.name, True)

    def __repr__(self) -> str:
        return f"image.{self.name}{'.upright()' if self.exif_rotation else ''}"


AnyDecoder = Decoder | Format | str


def as_format(format: Format | str) -> Format:
    if isinstance(format, str) and format.lower().startswith("pil"):
        # torchvision's transforms would pass an array through untouched, so it must not pose as a PIL image.
        raise UsageError('images decode to NumPy arrays; use "rgb8", and then map_dict(jpg=PIL.Image.fromarray)')
    return Format(format) if isinstance(format, str) else format


def as_decoders(decoders: Iterable[AnyDecoder]) -> tuple[Decoder, ...]:
    made = []
    for given in decoders:
        if isinstance(given, Format | str):
            given = Decoder("image.format", {"format": as_format(given)}, repr(given))
        if not isinstance(given, Decoder):
            raise TypeError(
                'this call takes decoders, each as an argument, such as "rgb8" or wds.decoder("ext", function), not '
                + type(given).__name__
            )
        made.append(given)
    return tuple(made)


def decoder(extensions: str, function: Callable[..., Any], *, into: str | None = None) -> Decoder:
    """A decoder that calls `function(data)` on the bytes of each field with one of these extensions, as in "wav;flac".

    An extension matches whole dotted parts: "png" and "seg.png" both match the field "seg.png". So does a pattern
    such as "*.png". With `into`, the values of all matching fields become one list of that name, in natural order.
    """
    arguments = {"extensions": extensions, "function": Function(function), "into": into}
    return Decoder("decoder", arguments, call_text("decoder", arguments, decoder.__kwdefaults__ or {}))


def series(field: str, *, rate: float | None = None, times: str | None = None, count: int | None = None) -> Decoder:
    """For `Pipeline.windows`: takes a window's rows of arrays with a row for each moment, such as a robot's actions.

    By default the rows belong to the frames of a video in the window that has as many. Otherwise give their `rate` a
    second, or as `times` a field with each row's time in seconds. With `count`, only so many rows are taken, evenly
    over the window, as a clip of as many frames takes them.

    The window gains "<field>.times". Where the recording ends early, its last row is repeated, and "<field>.length"
    counts the real ones.
    """
    arguments = dict(locals())
    return Decoder("series", arguments, call_text("series", arguments, series.__kwdefaults__ or {}))


def tensors() -> Decoder:
    """Decodes `safetensors` fields to dicts of arrays, and `pth` and `pt` fields from `torch.save`.

    Those may hold a tensor, or dicts and lists of tensors, numbers and texts. It needs no torch, and runs no pickle.
    bfloat16 has the type of the package ml_dtypes if that is installed. `libwds.torch` turns it into torch's anyway.
    """
    return Decoder("tensors", {}, "tensors()")


def decode(
    sample: Mapping[str, Any], *decoders: AnyDecoder, seed: int = 0, limits: Limits | None = None
) -> dict[str, Any]:
    """Decodes one sample, such as one from an `IndexedDataset`, as `Pipeline.decode` would. `seed` draws its crops."""
    bind = Binder()
    return _core.decode(sample, bind({"decoders": as_decoders(decoders), "seed": seed, "limits": limits or Limits()}))


def collate(samples: Iterable[Any], padding: Padding | None = None) -> Any:
    """Makes a batch of these samples, as `Pipeline.batched` would."""
    return _core.collate(list(samples), Binder()({"padding": padding}))
