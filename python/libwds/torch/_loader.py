"""The loader that gives tensors."""

import contextlib
import sys
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.utils.data import DataLoader

from .. import _core, _loader
from .._callers import caller, module_of
from .._epochs import _Offer
from .._pipeline import Pipeline
from .._trainers import fetching_fit_loop, is_counting_wrapper
from ._accelerate import LoaderAsDataset, Prepared, warn_of_fast_schedule
from ._devices import DeviceCopier
from ._lightning import LightningFit, weight_logged_means
from ._tensors import to_tensors

_TAKE_ONLY_DATALOADERS = ("lightning.fabric.fabric", "accelerate.accelerator")
_IN_PLACE_OF = {
    "batch_size": "end the pipeline with .batched(size)",
    "collate_fn": "end the pipeline with .batched(size, collate)",
    "drop_last": 'end the pipeline with .batched(size, last="drop")',
    "num_workers": "it decodes on threads by itself, and takes processes= for slow Python functions",
    "pin_memory": 'pass device="cuda", which also copies ahead',
    "sampler": "it splits the data among the ranks by itself",
    "shuffle": "start the pipeline with dataset(shards, shuffle=5000)",
}


class Loader(_loader.Loader):
    """A `libwds.Loader` that gives tensors. It replaces a `DataLoader`, also in Lightning, Fabric and Accelerate.

    On the CPU, the tensors share the batch's memory. With `device="cuda"`, batches are made in pinned memory, and the
    loader's threads copy the next ones to the GPU while the trainer steps. The other options are `libwds.Loader`'s.

    Args:
        device: Where the tensors go, also those inside any mapping, sequence or dataclass. "cuda" means the GPU that is
            current when an epoch starts. The default is the CPU, or after `Accelerator.prepare` the accelerator's.
    """

    def __init__(self, pipeline: Pipeline, *, device: torch.device | str | int | None = None, **options: Any) -> None:
        for name in options.keys() & _IN_PLACE_OF.keys():
            raise TypeError(f"a libwds loader takes no {name}; {_IN_PLACE_OF[name]}")
        super().__init__(pipeline, **options)
        self.device = torch.device("cpu" if device is None else device)
        self._has_own_device = device is not None
        self._length_was_read = False

    def _forget_running_parts(self) -> None:
        super()._forget_running_parts()
        self._copier: DeviceCopier | None = None
        self._fit: LightningFit | None = None
        self._prepared: Prepared | None = None

    def _engine_options(self) -> dict[str, Any]:
        options = super()._engine_options()
        if self.device.type != "cpu":
            self._copier = DeviceCopier(self.device)
            options["finish"] = self._copier.copy
            options["batch_memory"] = self._copier.allocate_pinned if self.device.type == "cuda" else None
        return options

    def _prepare_to_run(self, engine: _core.Loader) -> None:
        if self._copier and self._ticket is None:
            self._copier.bind()
        super()._prepare_to_run(engine)

    def _offers(self, number: int | None) -> Generator[_Offer, None, None]:
        with self._prepared.running() if self._prepared else contextlib.nullcontext():
            yield from super()._offers(number)

    def _take(self, engine: _core.Loader, ticket: int) -> Any:
        if self._fit:
            self._fit.note_take(self)
        item = super()._take(engine, ticket)
        if self._fit:
            self._fit.note_result(item is not _loader._END)
        if self._prepared:
            self._prepared.note(item)
        return item

    def _finished(self, item: Any) -> Any:
        return self._copier.hand_over(item) if self._copier else to_tensors(item)

    # Lightning and Fabric.

    def __iter__(self) -> Iterator[Any]:
        """Runs the epoch that `set_epoch` has named, or else the next one."""
        weight_logged_means()
        loop = fetching_fit_loop()
        if loop is None or self not in loop._combined_loader.flattened:
            self._fit = None
        elif self._fit is None or not caller("lightning.pytorch.loops.training_epoch_loop"):
            self._fit = LightningFit(self, loop)
        else:
            self._fit.open()
        return super().__iter__()

    def __len__(self) -> int:
        self._length_was_read = True
        usual = self.length(self.current_epoch + 1) if self._fit else None
        return super().__len__() if usual is None else usual

    def set_epoch(self, number: int) -> None:
        """Names the epoch that the next `for batch in loader` runs."""
        if self._fit and caller("lightning.fabric.utilities.data"):
            self._fit.begin_epoch(self)
        elif not is_counting_wrapper():
            super().set_epoch(number)

    def _own_state(self) -> dict[str, Any]:
        return (self._fit and self._fit.trained_state()) or super()._own_state()

    @property
    def sampler(self) -> "Loader":
        """The loader itself, so that code which calls `loader.sampler.set_epoch(n)` works."""
        return self

    # What Lightning, Fabric and Accelerate read of a DataLoader that does no batching.
    batch_sampler = None
    batch_size = None
    drop_last = False
    prefetch_factor = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # A real subclass would be rebuilt, with a sampler and workers, by other code that knows DataLoaders.
        return DataLoader if module_of(sys._getframe(1)) in _TAKE_ONLY_DATALOADERS else type(self)

    @property
    def dataset(self) -> LoaderAsDataset:
        """Only Fabric and Accelerate see this. Lightning's Trainer would warn that its length may be wrong."""
        if not caller("lightning.fabric.fabric", "accelerate"):
            raise AttributeError("a libwds loader has no dataset; see its pipeline, or len(loader) for its steps")
        return LoaderAsDataset(self)

    # Accelerate.

    @property
    def _is_accelerate_prepared(self) -> bool:
        """It keeps `Accelerator.prepare` from splitting the data again."""
        return True

    @_is_accelerate_prepared.setter
    def _is_accelerate_prepared(self, value: bool) -> None:
        """`Accelerator.prepare` sets this when it is done."""
        accelerator = sys._getframe(1).f_locals["self"]
        if self._prepared and self._prepared.accelerator is accelerator:
            return
        if not self._has_own_device and accelerator.device_placement and accelerator.device != self.device:
            unstarted = self.__getstate__()  # An engine that has been made already copies nothing to a device.
            self.close()
            vars(self).update(unstarted, _group=self._group, _options=self._options, device=accelerator.device)
        self._prepared = Prepared(self, accelerator)
        if self._length_was_read:
            warn_of_fast_schedule(accelerator)

    def load_state_dict(self, state: Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> None:
        """As in `libwds.Loader`."""
        # A loader that is also registered for checkpointing would get rank 0's state after those of all ranks.
        if not (self._prepared and self._prepared.has_restored and caller("accelerate.checkpointing")):
            super().load_state_dict(state)
