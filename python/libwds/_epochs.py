"""The iterators over a loader's items, and the checks of the numbers that name a place in a run."""

import operator
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

from . import _core
from ._errors import UsageError
from ._typing import Self

if TYPE_CHECKING:
    from ._loader import Loader

_Offer = tuple[_core.Loader | None, int, Any]
"""An item that is ready, with the engine and the ticket that will count it once it is handed over."""


class Steps(map):  # type: ignore[type-arg]
    """An iterator that counts each item at the moment at which its caller gets it.

    It is a `map` over a native function, so no Python code runs in between, where Ctrl-C could lose the item.
    """

    _offers: Generator[_Offer, None, None]

    def __new__(cls, offers: Generator[_Offer, None, None]) -> Self:
        steps = super().__new__(cls, _core.hand_over, offers)
        steps._offers = offers
        return steps

    def close(self) -> None:
        """Stops reading."""
        self._offers.close()


class Epoch(Steps):
    """An iterator over the items of one epoch. It stops reading when it is closed or dropped."""

    number: int
    _loader: "Loader"

    def __new__(cls, loader: "Loader", number: int) -> Self:
        epoch = super().__new__(cls, loader._offers(_epoch_number(number)))
        epoch._loader, epoch.number = loader, _epoch_number(number)
        return epoch

    def __len__(self) -> int:
        return _known(self._loader.length(self.number))

    def __bool__(self) -> bool:
        return True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _epoch_number(number: int) -> int:
    if not 0 <= number < 1 << 63:
        raise UsageError(f"there is no epoch {number}; they count from 0")
    return number.__index__()


def _count(name: str, number: int) -> int:
    if not 0 <= operator.index(number) < 1 << (32 if name == "rank" else 63):
        raise UsageError(f"{name} cannot be {number}; pass 0 or more")
    return operator.index(number)


def _known(length: int | None) -> int:
    if length is None:
        raise TypeError(
            "the length is unknown, since the shards have no counts or a stage makes it depend on the data; "
            "run wds.write_index(shards), or add with_epoch(n) or with_length(n). If remote shards have an index, "
            "name that in their place"
        )
    return length
