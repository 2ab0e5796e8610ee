"""Finds out which training framework is calling, where that framework has no hook to say so.

The tests of the frameworks fail if the names that a usual recipe meets should change.
"""

import sys
from collections.abc import Iterator
from types import FrameType

_OLD_NAMES = {"pytorch_lightning": "lightning.pytorch", "lightning_fabric": "lightning.fabric"}


def module_of(frame: FrameType) -> str:
    """The name of a frame's module. Lightning's separate packages count as the joint one."""
    package, dot, rest = str(frame.f_globals.get("__name__")).partition(".")
    return _OLD_NAMES.get(package, package) + dot + rest


def callers(*modules: str) -> Iterator[FrameType]:
    """The running calls in those modules and the modules below them, the innermost first."""
    prefixes = tuple(f"{module}." for module in modules)
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if f"{module_of(frame)}.".startswith(prefixes):
            yield frame
        frame = frame.f_back


def caller(*modules: str) -> FrameType | None:
    """The innermost running call in any of those modules."""
    return next(callers(*modules), None)


def calling_object(module: str, *classes: str) -> object:
    """The innermost object of one of those classes whose method in that module is running, or None."""
    objects = (frame.f_locals.get("self") for frame in callers(module))
    return next((found for found in objects if type(found).__name__ in classes), None)
