"""The key-value store of a torch process group, through which the ranks' loaders check that they agree."""

import os
from typing import Any

from ._groups import TorchGroup, _torch_has_ranks, as_group


class TorchStore:
    """The engine's `Store`."""

    def __init__(self, group: TorchGroup, store: Any) -> None:
        import torch.distributed as dist

        self._store = store
        self._first_rank = dist.get_global_rank(group._own(), 0)  # Groups that were split from one may share keys.
        self.timeout_milliseconds = int(group.timeout().total_seconds() * 1000)
        self.epoch_name: str | None = None
        """If it is set, the keys belong to that one epoch of one dataset."""

    def set_if_absent(self, key: str, value: str) -> str:
        return str(self._store.compare_set(self._full(key), "", value).decode())

    def add(self, key: str, amount: int) -> int:
        return int(self._store.add(self._full(key), amount))

    def _full(self, key: str) -> str:
        return f"{self._first_rank}/{self.epoch_name or ''}/{key}"


def store_of(group: Any, *, in_worker: bool = False) -> TorchStore | None:
    """The group's store, if it has one. A forked process has none, unless it is a worker that stands for its rank."""
    ranks = as_group(group)
    if not isinstance(ranks, TorchGroup) or ranks.size == 1 or (_forked_from_rank and not in_worker):
        return None
    store = ranks.store()
    if not in_worker:
        return TorchStore(ranks, store)
    # The worker needs a connection of its own, which older versions of torch cannot make.
    return TorchStore(ranks, store.clone()) if hasattr(store, "clone") else None


def _note_fork() -> None:
    global _forked_from_rank
    _forked_from_rank = _forked_from_rank or _torch_has_ranks()


_forked_from_rank = False
os.register_at_fork(after_in_child=_note_fork)
