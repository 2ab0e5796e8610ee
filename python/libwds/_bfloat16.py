"""NumPy has no bfloat16 of its own. Where ml_dtypes is not installed, a record of 16 bits stands for it."""

import functools
import sys
from typing import Any

import numpy as np
import numpy.typing as npt


@functools.cache
def _dtype() -> np.dtype[Any]:
    try:
        import ml_dtypes
    except ImportError:
        return np.dtype([("bfloat16", np.uint16)])
    known: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return known


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.itemsize == 2 and dtype == _dtype()


def from_bits(bits: npt.NDArray[Any]) -> npt.NDArray[Any]:
    return bits.view(_dtype())


def as_array(value: Any) -> npt.NDArray[Any]:
    """As `np.asarray`, which refuses torch's bfloat16."""
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16 and not value.requires_grad:
        return from_bits(value.view(torch.int16).numpy())
    return np.asarray(value)
