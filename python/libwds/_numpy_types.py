"""Arrays of texts, dates and records, which the engine carries as bytes with NumPy's description of their type."""

import ast
import functools
from typing import Any

import numpy as np
import numpy.typing as npt
from numpy.lib import format as npy

from ._errors import DataError, UsageError


@functools.lru_cache(256)
def _dtype(descr: str) -> np.dtype[Any]:
    return npy.descr_to_dtype(ast.literal_eval(descr))


def array_from_bytes(descr: str, shape: list[int], data: npt.NDArray[np.uint8]) -> npt.NDArray[Any]:
    try:
        return np.ndarray(shape, _dtype(descr), data)
    except (SyntaxError, TypeError, ValueError) as error:
        raise DataError(
            f"NumPy does not take the element type {descr[:100]!r} ({error}); save the array again"
        ) from None


def descr_of(array: npt.NDArray[Any]) -> str:
    if array.dtype.hasobject or not type(array.dtype).__module__.startswith("numpy"):
        raise UsageError(f"an array of {array.dtype} could be stored only as a pickle; convert it, or pass bytes")
    return repr(npy.dtype_to_descr(array.dtype))
