"""The loader that gives tensors."""

from collections.abc import Iterator
from typing import Any

import torch

from .. import _core, _loader
from .._groups import TorchGroup
from .._pipeline import Pipeline
from ._devices import DeviceCopier
from ._frameworks import called_by_lightning
from ._tensors import to_tensors


class Loader(_loader.Loader):
    """A `libwds.Loader` that gives tensors. Use it in place of a `DataLoader`, also in Lightning and Accelerate.

    On the CPU, the tensors share the batch's memory. With `device="cuda"`, batches are made in pinned memory, and the
    loader's threads copy the next ones to the GPU while the trainer steps. The other options are `libwds.Loader`'s.
    """

    def __init__(self, pipeline: Pipeline, *, device: torch.device | str | int = "cpu", **options: Any) -> None:
        super().__init__(pipeline, **options)
        self.device = torch.device(device)
        self._under_lightning = False
        self._is_read_ahead = False

    def _forget_running_parts(self) -> None:
        super()._forget_running_parts()
        self._copier: DeviceCopier | None = None
        self._state_before_last: dict[str, Any] | None = None

    def _engine_options(self) -> dict[str, Any]:
        options = super()._engine_options()
        if self.device.type != "cpu":
            self._copier = DeviceCopier(self.device)
            options["finish"] = self._copier.copy
            options["batch_memory"] = self._copier.allocate_pinned if self.device.type == "cuda" else None
        return options

    def _take(self, engine: _core.Loader, ticket: int) -> Any:
        if self._is_read_ahead:
            self._state_before_last = engine.state()
        return super()._take(engine, ticket)

    def _finished(self, item: Any) -> Any:
        return self._copier.hand_over(item) if self._copier else to_tensors(item)

    def __iter__(self) -> Iterator[Any]:
        """Runs the epoch that `set_epoch` has named, or else the next one."""
        self._under_lightning = called_by_lightning()
        # Where there is no length, Lightning holds one batch that it has not trained on yet.
        self._is_read_ahead = self._under_lightning and self.length() is None
        self._state_before_last = None
        return super().__iter__()

    @property
    def sampler(self) -> "Loader":
        """The loader itself, so that code which calls `loader.sampler.set_epoch(n)` works, as Lightning's does."""
        return self

    def state_dict(self) -> dict[str, Any]:
        """As in `libwds.Loader`. Lightning stores only what rank 0 gives, so there it holds every rank's state."""
        own = super().state_dict()
        if self._state_before_last and not self.finished:
            own = self._state_before_last
        group = self._group_or(None)
        if not self._under_lightning or not isinstance(group, TorchGroup) or group.size != self.rank.world_size:
            return own
        return {"ranks": group.gather(own)}
