"""A pipeline as an IterableDataset."""

import collections
import contextlib
import copy
import math
import os
import sys
import warnings
from collections.abc import Generator, Iterator, Mapping
from typing import Any

from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from .. import _exit
from .._callers import caller, calling_object
from .._checkpoints import guarded
from .._dev_shm import dev_shm_fault
from .._epochs import Steps, _epoch_number, _known, _Offer
from .._errors import UsageError
from .._pipeline import Pipeline
from .._shared_tensors import bypass_dev_shm
from .._stores import store_of
from .._trainers import epoch_of_trainer, is_counting_wrapper, refuse_lossy_callers, refuse_replay
from ._epoch_counter import EpochCounter
from ._lightning import weight_logged_means
from ._loader import Loader
from ._packed_rows import as_collatable

_made: collections.Counter[str] = collections.Counter()


def _name_of(pipeline: Pipeline) -> str:
    """Names a new dataset alike on all ranks: by its stages, and by how many such datasets came before it."""
    stages, step = "", pipeline
    while step._before is not None:
        stages, step = f".{step._stage}{stages}", step._before
    _made[stages] += 1
    return f"dataset {_made[stages]}{stages}"


def _for_dataloader(offers: Generator[_Offer, None, None], *, only_tensors: bool) -> Generator[_Offer, None, None]:
    """Accelerate may send rank 0's batches to the other ranks, and can send only tensors."""
    with contextlib.closing(offers):
        for engine, ticket, item in offers:
            if only_tensors and isinstance(item, dict):
                item = {name: value for name, value in item.items() if name not in ("__key__", "__url__", "__weight__")}
            yield engine, ticket, as_collatable(item)


class Dataset(IterableDataset[Any]):  # type: ignore[misc,unused-ignore]
    """A pipeline as an `IterableDataset`, for code that needs a `DataLoader`. The options are `libwds.Loader`'s.

    Batch in the pipeline, and pass `batch_size=None`. Each of the DataLoader's workers takes a share of its rank's
    items, so `len()`, `with_epoch` and equal steps hold for any `num_workers`. Each iteration is the next epoch, as
    for a loader. torchdata's `StatefulDataLoader` saves and resumes it.
    """

    def __init__(self, pipeline: Pipeline, **options: Any) -> None:
        self._whole = Loader(pipeline, **options)  # It is never run, and only knows the rank and the length.
        self._name = "" if options.get("rank") is not None else _name_of(pipeline)
        self._epochs = EpochCounter()
        self._loader: Loader | None = None
        self._share = (0, 1)
        self._epoch = 0
        self._iterations = 0
        self._is_divided: dict[int, bool] = {}
        self._loaded_name = ""
        self._has_started = False
        self._is_workers_own = False
        self._gives_only_tensors = False
        self._trainers_epoch: int | None = None  # A spawned worker cannot look for it.
        self._loaded: Mapping[str, Any] | None = None
        if fault := dev_shm_fault():  # A DataLoader fails before it calls the dataset, and does not say why.
            warnings.warn(f"a DataLoader can have no workers, since {fault}", stacklevel=2)

    def set_epoch(self, epoch: int) -> None:
        """Names the epoch of the next iteration. This also reaches persistent workers."""
        # Accelerate calls this on every rank before it starts any workers.
        if caller("accelerate.data_loader") and self._whole.rank.world_size > 1:
            refuse_lossy_callers()
        self._gives_only_tensors = calling_object("accelerate.data_loader", "DataLoaderDispatcher") is not None
        if not is_counting_wrapper():
            self._epochs.set_epoch(_epoch_number(epoch))

    def __len__(self) -> int:
        weight_logged_means()
        length = _known(self._whole.length(self._epochs.next_epoch))
        asking: Any = sys._getframe(1).f_locals.get("self")
        if not isinstance(asking, DataLoader) or asking.num_workers < 2 or not asking.batch_size:
            return length
        # Each worker ends with a short batch. Lightning would stop at a length that left those out, and lose them.
        size, rounded = asking.batch_size, math.floor if asking.drop_last else math.ceil
        return sum(rounded(share / size) * size for share in self._shares(length, asking.num_workers))

    def _shares(self, length: int, workers: int) -> list[int]:
        """How many items each of a DataLoader's workers gives."""
        if workers not in self._is_divided:
            self._is_divided[workers] = self._loader_for(1, workers, in_worker=False).length(0) != 0
        divided = [length // workers + (index < length % workers) for index in range(workers)]
        return divided if self._is_divided[workers] else [length]

    def __iter__(self) -> Iterator[Any]:
        # This is no generator, since a worker must claim its epoch even if it is never asked for an item.
        bypass_dev_shm()
        worker = get_worker_info()
        # A persistent worker still has the calls on its stack that it was forked with.
        trainers_epoch = None if worker and self._is_workers_own else epoch_of_trainer() or self._trainers_epoch
        share = (worker.id, worker.num_workers) if worker else (0, 1)
        if self._loader and not worker:  # The last iterator may still be open, or may never have been used.
            self._epochs.follow(self._loader.next_epoch if self._has_started else self._epoch)
        loaded = self._loaded if self._loaded and self._epochs.claim_resume(self._loaded_name) else None
        self._loaded = None
        if loaded and tuple(loaded["share"]) != share:
            raise UsageError(
                f"cannot resume: the state was saved with {loaded['share'][1]} DataLoader workers; use as many"
            )
        if self._loader is None or share != self._share or (worker and not self._is_workers_own):
            self._loader = self._loader_for(*share, in_worker=worker is not None)
        self._share, self._is_workers_own = share, worker is not None
        iteration = [worker.seed - worker.id, worker.num_workers, self._iterations] if worker else []
        self._iterations += 1
        self._epoch = self._epochs.join(share[0], iteration, loaded["epoch"] if loaded else None, trainers_epoch)
        self._has_started = bool(loaded and loaded["loader"])
        if worker and self._loader._store:
            # Workers start in no fixed order, and one may be stopped at any time, so they cannot count their epochs.
            self._loader._store.epoch_name = f"{self._name}, epoch {self._epoch}{', resumed' if loaded else ''}"
        if loaded and loaded["loader"]:
            self._loader.load_state_dict(loaded["loader"])
        return Steps(self._offers(self._loader, is_in_worker=worker is not None))

    def _loader_for(self, index: int, count: int, *, in_worker: bool) -> Loader:
        loader = copy.copy(self._whole)
        loader._options = loader._options | {"share": index, "shares": count}
        if index == 0 and self._whole._ranks():
            loader._store = store_of(self._whole._group, in_worker=in_worker)
        return loader

    def _offers(self, loader: Loader, *, is_in_worker: bool) -> Generator[_Offer, None, None]:
        self._has_started = True
        try:
            offers = loader._offers(self._epoch)
            yield from _for_dataloader(offers, only_tensors=self._gives_only_tensors)
        finally:
            # Workers read ahead of the trainer, so there a look at the first item cannot be told from a loop.
            if not is_in_worker and not _exit.has_begun:
                self._epochs.follow(loader.next_epoch)

    def state_dict(self) -> dict[str, Any]:
        """The position of this process's share. `StatefulDataLoader` calls this in each of its workers."""
        if get_worker_info() is None and self._epochs.ran_in_workers:
            raise UsageError("the position is in the DataLoader's workers; use torchdata's StatefulDataLoader")
        if self._loaded:
            return dict(self._loaded)
        state = guarded(self._loader._own_state()) if self._loader and self._has_started else None
        return {
            "epoch": self._epoch if self._loader else self._epochs.next_epoch,
            "share": list(self._share),
            "loader": state,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Makes the next iteration in this process go on from that state."""
        self._loaded, self._loaded_name = state, os.urandom(8).hex()

    def __getstate__(self) -> dict[str, Any]:
        """A spawned worker is in no process group, and cannot see the trainer. So both are settled here."""
        refuse_replay()
        whole = copy.copy(self._whole)
        whole._options = whole._options | self._whole._ranks()
        return vars(self) | {"_whole": whole, "_loader": None, "_trainers_epoch": epoch_of_trainer()}

    def __repr__(self) -> str:
        return f"Dataset({self._whole.pipeline!r})"
