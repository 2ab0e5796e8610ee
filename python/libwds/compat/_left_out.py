"""Names of webdataset that have no counterpart here."""

from collections.abc import Callable
from typing import Any, NoReturn


def left_out(module: str, advice: dict[str, str]) -> Callable[[str], Any]:
    """A module's `__getattr__`. `advice` says, for each group of names, what to use instead.

    Importing such a name works, since programs import more than they use. Calling it is the error.
    """
    instead = {name: text for names, text in advice.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in instead:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")

        def refuse(*arguments: object, **keywords: object) -> NoReturn:
            raise NotImplementedError(f"{module} leaves out {name}; use {instead[name]}")

        return type(name, (), {"__new__": refuse})

    return find
