"""Ends loaders and writers while the interpreter can still run their functions."""

import atexit
import weakref
from typing import Protocol

from . import _core


class Closable(Protocol):
    def _close_at_exit(self) -> None: ...


in_use: "weakref.WeakSet[Closable]" = weakref.WeakSet()
has_begun = False


@atexit.register
def _close_all() -> None:
    global has_begun
    has_begun = True
    try:
        for owner in list(in_use):
            owner._close_at_exit()
    finally:
        _core.prepare_for_exit()
