"""Names the user's functions, so that one output never holds the results of two versions."""

import functools
import hashlib
import re
import types
from typing import Any


def version_of(*parts: Any) -> str:
    """A digest of texts and functions. It covers a function's own code, but not what that calls or refers to."""
    return hashlib.sha256(repr([_described(part) for part in parts]).encode()).hexdigest()[:12]


def _described(part: Any) -> Any:
    if isinstance(part, types.CodeType):
        return [part.co_code, part.co_names, [_described(constant) for constant in part.co_consts]]
    if isinstance(part, frozenset):
        return sorted(map(repr, part))
    if isinstance(part, functools.partial):
        return _described(part.func)
    if callable(part):
        code = getattr(part, "__code__", None)
        return type(part).__qualname__ if code is None else _described(code)
    return re.sub(r" at 0x[0-9a-f]+", "", repr(part))
