"""Between NumPy's arrays and torch's tensors."""

import io
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from .._bfloat16 import is_bfloat16
from .._codecs import Decoder, decoder
from .._errors import DataError


def map_leaves(item: Any, change: Callable[[Any], Any]) -> Any:
    """Applies `change` to every value in nested dicts, lists and tuples."""
    kind = type(item)
    if kind is dict:
        return {
            name: value if name in ("__key__", "__url__") else map_leaves(value, change) for name, value in item.items()
        }
    if kind is list or kind is tuple:
        return kind(map_leaves(value, change) for value in item)
    if isinstance(item, tuple) and hasattr(item, "_fields"):
        return kind(*(map_leaves(value, change) for value in item))
    return change(item)


def as_tensor(value: Any) -> Any:
    """A tensor that shares a NumPy array's memory. Any other value stays as it is."""
    if isinstance(value, np.ndarray) and is_bfloat16(value.dtype):
        return as_tensor(value.view(np.int16)).view(torch.bfloat16)
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biufc":
        return value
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
