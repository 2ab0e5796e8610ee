"""Turns arguments into what the extension module takes."""

import dataclasses
import functools
import os
import weakref
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ._botocore import with_session_settings
from ._functions import Function
from ._options import IoOptions

if TYPE_CHECKING:
    from ._processes import Processes


class Binder:
    """Converts the arguments for one native object, and must live as long as that does.

    The garbage collector cannot see into native objects. If one held a function that refers back to its loader, as
    a trainer's method does, neither would ever be freed. So they get only weak references, and this holds the rest.
    """

    def __init__(self, processes: "Processes | None" = None) -> None:
        self._processes = processes
        self._kept: list[Callable[..., Any]] = []

    def without_processes(self) -> "Binder":
        """A binder whose functions stay in this process, and which keeps them alive through this one."""
        local = Binder()
        local._kept = self._kept
        return local

    def __call__(self, value: Any) -> Any:
        if hasattr(type(value), "_bind"):
            return value._bind(self)
        draws = isinstance(value, Function) and value.draws
        if isinstance(value, Function) and value.role in ("item", "list") and self._processes:
            value = self._processes.add(value)
        if callable(value):
            self._kept.append(functools.partial(value))
            vars(self._kept[-1]).update(draws=draws)
            return weakref.proxy(self._kept[-1])
        if isinstance(value, IoOptions) and getattr(value.s3, "session", None) is not None:
            value = dataclasses.replace(value, s3=with_session_settings(value.s3, value.cloud_metadata))
        if dataclasses.is_dataclass(value):
            return self(vars(value))
        if isinstance(value, Mapping):
            return {name: self(entry) for name, entry in value.items()}
        if isinstance(value, list | tuple):
            return [self(entry) for entry in value]
        return os.fspath(value) if isinstance(value, os.PathLike) else value


def call_text(name: str, arguments: Mapping[str, Any], defaults: Mapping[str, Any]) -> str:
    """A call as a user would write it. Arguments that have no default come without their names."""
    shown = []
    for key, value in arguments.items():
        if key not in defaults:
            shown += [repr(part) for part in value] if isinstance(value, tuple) else [repr(value)]
        elif repr(value) != repr(defaults[key]):
            shown.append(f"{key}={value!r}")
    return f"{name}({', '.join(shown)})"
