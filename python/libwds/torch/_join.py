"""The join for DistributedDataParallel."""

from collections.abc import Generator
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist

from .. import _join
from .._epochs import _Offer
from .._errors import UsageError
from .._groups import TorchGroup, for_each_step, numbers_of
from ._tensors import map_leaves


class Join(_join.Join):
    """As `libwds.Join`, but a rank that has run out gets a repeat of an earlier batch, and a `scale` of 0.

    So every rank runs the same code, as DistributedDataParallel needs, and all optimizers stay identical:

        for step in wds.torch.Join(loader, epoch):
            optimizer.zero_grad()
            (mean_loss(model, step.batch) * step.scale).backward()
            optimizer.step()
    """

    def _offers(self) -> Generator[_Offer, None, None]:
        last = None
        for number, (engine, ticket, step) in enumerate(super()._offers()):
            if step.batch is not None:
                last = map_leaves(step.batch, lambda value: value)  # The trainer may take its own dict apart.
            if number == 0:
                last = self._borrow_if_lacking(last)
            yield engine, ticket, step if step.batch is not None else replace(step, batch=_as_padding(last))

    def _borrow_if_lacking(self, batch: Any) -> Any:
        """A rank may have no batch even at the first step, as after a resume. It then repeats another rank's."""
        has_batch = numbers_of(for_each_step(self._group), batch is not None)
        if all(has_batch):
            return batch
        if not isinstance(self._group, TorchGroup):
            raise UsageError("libwds.torch.Join needs a torch process group; with any other, use libwds.Join")
        lender, group = has_batch.index(1), self._group.process_group
        box = [_moved(batch, "cpu") if lender == self._group.rank else None]
        dist.broadcast_object_list(box, dist.get_process_group_ranks(group or dist.group.WORLD)[lender], group)
        return batch if batch is not None else _moved(box[0], getattr(self._loader, "device", "cpu"))


def _moved(batch: Any, device: torch.device | str) -> Any:
    return map_leaves(batch, lambda value: value.to(device) if isinstance(value, torch.Tensor) else value)


def _as_padding(batch: Any) -> Any:
    # The trainer may change its batch in place, so each step gets its own copy.
    batch = map_leaves(batch, lambda value: value.clone() if isinstance(value, torch.Tensor) else value)
    if isinstance(batch, dict) and "__mask__" in batch:
        batch |= {"__mask__": batch["__mask__"] & False, "__weight__": 0.0}
    return batch
