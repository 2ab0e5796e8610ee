"""Shows samples and batches in a notebook."""

from collections.abc import Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from . import _core
from ._errors import UsageError


@dataclass(frozen=True)
class Gallery:
    """What `show` gives. A notebook displays it if it is a cell's last value."""

    html: str = field(repr=False)
    """The pictures and their captions. It needs no other file, so it can also be saved as a page."""

    def _repr_html_(self) -> str:
        return self.html


def show(item: Any, *, limit: int = 64) -> Gallery:
    """Shows a sample, a batch or a list of samples in a notebook, as pictures with the other fields as captions.

    Pictures may be files, PIL images, or arrays and tensors with their channels first or last, on any device. Of a clip
    it shows the middle frame. Normalised values are stretched to the full range. Text is never taken for HTML.

    Args:
        limit: The most samples to show.
    """
    if not isinstance(item, Mapping | tuple | list) and not hasattr(item, "shape"):
        raise TypeError(f"show() takes a sample or a batch, such as next(iter(loader)), not {type(item).__name__}")
    if limit < 1:
        raise UsageError(f"limit cannot be {limit}; pass 1 or more")
    if isinstance(item, list) and all(isinstance(sample, Mapping | tuple) for sample in item):
        samples, count = [_fields_of(sample) for sample in item[:limit]], len(item)
    else:
        samples, count = _rows_of(_fields_of(item), limit)
    shown = [{name: _shown(name, value) for name, value in sample.items()} for sample in samples]
    return Gallery(_core.gallery(shown, count - len(samples)))


def _fields_of(item: Any) -> dict[str, Any]:
    if isinstance(item, Mapping):
        return {str(name): value for name, value in item.items() if name not in ("__url__", "__weight__")}
    return {f"__{number}__": value for number, value in enumerate(item if isinstance(item, tuple | list) else [item])}


def _rows_of(fields: dict[str, Any], limit: int) -> tuple[list[dict[str, Any]], int]:
    """The first samples of a batch and the number of all, or else the one sample that these fields are."""
    counts = {_count_of(value) for name, value in fields.items() if name == "__key__" or "__key__" not in fields}
    is_one_picture = "__key__" not in fields and [np.ndim(_shown("", value)) for value in fields.values()] == [3]
    count = counts.pop() if len(counts) == 1 and not is_one_picture else None
    if count is None:
        return [fields], 1
    columns = {name: value for name, value in fields.items() if _count_of(value) == count}
    return [fields | {name: value[row] for name, value in columns.items()} for row in range(min(count, limit))], count


def _count_of(value: Any) -> int | None:
    is_column = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return len(value) if is_column and isinstance(value, Sized) else None


def _shown(name: str, value: Any) -> Any:
    """The value as bytes, text, a number or an array of a type that the gallery can draw."""
    if name == "__mask__":
        return bool(value)
    if hasattr(value, "detach"):
        value = (value.float() if value.is_floating_point() else value).detach().cpu().numpy()
    elif hasattr(value, "getbands"):
        value = np.asarray(value.convert("RGB"))
    if isinstance(value, np.ndarray | np.generic) and value.ndim > 1 and value.dtype.kind not in "OSUMmc":
        return np.ascontiguousarray(value, np.uint8 if value.dtype == np.uint8 else np.float32)
    return value if isinstance(value, bytes | str) else str(value)
