"""Between NumPy's arrays and torch's tensors."""

import copy
import dataclasses
import io
from collections.abc import Callable, Mapping, MutableMapping, MutableSequence, Sequence
from typing import Any

import numpy as np
import torch
from torch.nn.utils.rnn import PackedSequence

from .._bfloat16 import is_bfloat16
from .._codecs import Decoder, decoder
from .._errors import DataError

_TEXTS_AND_NUMBERS = frozenset([str, bytes, int, float, bool, type(None)])


def map_leaves(item: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to the arrays, tensors and other objects in nested mappings, sequences and dataclasses.

    The containers keep their types, and the given ones are not changed.
    """
    kind = type(item)
    if kind in _TEXTS_AND_NUMBERS:
        return item
    if kind is dict:
        return {
            name: value if name in ("__key__", "__url__") else map_leaves(value, change) for name, value in item.items()
        }
    if kind is list or kind is tuple:
        return kind(map_leaves(value, change) for value in item)
    if isinstance(item, np.ndarray | torch.Tensor | str | bytes | bytearray | memoryview | range | type):
        return change(item)
    if isinstance(item, Mapping):
        parts = dict(item.items())
    elif isinstance(item, Sequence):
        parts = dict(enumerate(item))
        if isinstance(item, PackedSequence):
            del parts[1]  # Its batch sizes must stay on the CPU.
    elif dataclasses.is_dataclass(item):
        parts = {field.name: getattr(item, field.name, None) for field in dataclasses.fields(item)}
    else:
        return change(item)
    changed = {name: new for name, old in parts.items() if (new := map_leaves(old, change)) is not old}
    return _with_parts(item, changed) if changed else item


def _with_parts(item: Any, changed: dict[Any, Any]) -> Any:
    kind: Any = type(item)
    if isinstance(item, Mapping | Sequence) and not isinstance(item, MutableMapping | MutableSequence):
        if isinstance(item, Mapping):
            values: Any = {**item, **changed}
        else:
            values = [changed.get(index, value) for index, value in enumerate(item)]
        try:
            return kind(*values) if hasattr(item, "_fields") else kind(values)
        except TypeError:  # Its constructor takes something else.
            return values
    copied = copy.copy(item)
    for name, value in getattr(copied, "__dict__", {}).items():  # A container may keep its values in another.
        if type(value) in (dict, list):
            vars(copied)[name] = copy.copy(value)
    for name, value in changed.items():
        if isinstance(item, MutableMapping | MutableSequence):
            copied[name] = value
        else:
            object.__setattr__(copied, name, value)  # The dataclass may be frozen.
    return copied


def as_tensor(value: Any) -> Any:
    """A tensor that shares a NumPy array's memory. Any other value stays as it is."""
    if isinstance(value, np.ndarray) and is_bfloat16(value.dtype):
        return as_tensor(value.view(np.int16)).view(torch.bfloat16)
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc" or value.dtype.char in "gG":
        return value
    if value.dtype.char == "Q":  # It equals uint64, but torch takes only that.
        value = value.view(value.dtype.str)
    # A function may have returned a view that torch cannot represent, such as a mirror image.
    fits = value.flags.writeable and value.dtype.isnative and all(stride >= 0 for stride in value.strides)
    return torch.from_numpy(value if fits else value.astype(value.dtype.newbyteorder("="), order="C"))


def to_tensors(item: Any) -> Any:
    return map_leaves(item, as_tensor)


def tensor_decoder() -> Decoder:
    """Decodes `pth` and `pt` fields with `torch.load(weights_only=True)`, which runs no code from the file."""
    return decoder("pth;pt", _load)


def _load(data: bytes) -> Any:
    try:
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:
        raise DataError(f"torch.load cannot read it as plain tensors ({type(error).__name__}); replace it") from error
