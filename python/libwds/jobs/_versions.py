"""Describes the user's functions, so that one output does not come to hold the results of two versions."""

import argparse
import functools
import hashlib
import inspect
import re
import types
from typing import Any


class Version:
    """The code of some functions, with their decorators and the helpers in their own modules."""

    def __init__(self, *parts: Any, world_size: int) -> None:
        self._world_size = world_size
        self._seen: set[int] = set()
        self.variables: dict[str, str] = {}
        """Digests of the plain values that they refer to. A change need not matter, as that of a log's name."""
        self.digest = _digest([self._described(part) for part in parts])

    def _described(self, part: Any) -> Any:
        if isinstance(part, types.CodeType):
            return [part.co_code, part.co_names, [self._described(constant) for constant in part.co_consts]]
        if isinstance(part, frozenset):
            return sorted(map(repr, part))
        if not callable(part):
            return re.sub(r" at 0x[0-9a-f]+", "", repr(part))
        if isinstance(part, functools.partial):
            arguments = {f"argument {number + 1}": value for number, value in enumerate(part.args)} | part.keywords
            self.variables |= {
                name: _digest(value) for name, value in arguments.items() if _is_plain(value, self._world_size)
            }
            return self._described(part.func)
        own = part if inspect.isroutine(part) else getattr(type(part), "forward", type(part).__call__)
        function = inspect.unwrap(getattr(own, "__func__", own))
        if not isinstance(function, types.FunctionType) or id(function) in self._seen:
            return getattr(part, "__qualname__", type(part).__qualname__)
        self._seen.add(id(function))
        helpers = []
        for name, value in _referred_to(function).items():
            if isinstance(value, types.FunctionType) and value.__module__ == function.__module__:
                helpers.append(self._described(value))
            for own_name, own_value in vars(value).items() if isinstance(value, argparse.Namespace) else [("", value)]:
                if _is_plain(own_value, self._world_size):
                    self.variables[f"{name}.{own_name}".rstrip(".")] = _digest(own_value)
        return [self._described(function.__code__), helpers]


def _referred_to(function: types.FunctionType) -> dict[str, Any]:
    found = {name: own.default for name, own in inspect.signature(function).parameters.items()}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        try:
            found[name] = cell.cell_contents
        except ValueError:  # It has not been assigned yet.
            continue
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        found |= {name: function.__globals__[name] for name in code.co_names if name in function.__globals__}
    return found


def _is_plain(value: Any, world_size: int) -> bool:
    """Whether it is a text or a number that is likely to be the same on all ranks."""
    if isinstance(value, int) and not isinstance(value, bool):
        return world_size == 1 or not 0 <= value < world_size
    return isinstance(value, bool | float) or (isinstance(value, str) and not re.fullmatch(r"cuda:\d+", value))


def _digest(value: Any) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]
