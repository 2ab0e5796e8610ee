"""A second connection, through Gloo, between the ranks of a group that has only a GPU's backend.

A sum on NCCL queues behind the last step's gradients, so reading its result would make each step wait for the GPU.
"""

import datetime
import logging
import os
import weakref
from typing import Any

import numpy as np
import numpy.typing as npt
import torch
import torch.distributed as dist

from ._groups import TorchGroup, reporting_lost_ranks


class HostGroup:
    """A `Group` that sums on the CPU."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self.rank: int = backend.rank()
        self.size: int = backend.size()

    def sum(self, values: npt.NDArray[np.int64]) -> None:
        with reporting_lost_ranks():
            self._backend.allreduce([torch.from_numpy(values)]).wait()


_connected: "weakref.WeakKeyDictionary[Any, HostGroup | None]" = weakref.WeakKeyDictionary()


def host_group_of(group: TorchGroup) -> HostGroup | None:
    """Gives None on all ranks if any cannot connect, as where Gloo picks a network that does not reach the rest."""
    if group._own() not in _connected:
        _connected[group._own()] = _connect(group)
    return _connected[group._own()]


def _connect(group: TorchGroup) -> HostGroup | None:
    first = dist.get_global_rank(group._own(), 0)  # Groups that were split from one may share their keys.
    prefix = f"wds/{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}/gloo/{first}"
    # A group that has been destroyed and made again finds the keys of the old one.
    attempt = group.store().add(f"{prefix}/attempts of {group.rank}", 1)
    store = dist.PrefixStore(f"{prefix}/{attempt}", group.store())  # type: ignore[attr-defined]

    def meet(name: str) -> None:
        if store.add(name, 1) == group.size:
            store.set(f"all {name}", "1")
        with reporting_lost_ranks():
            store.wait([f"all {name}"], group.timeout())

    meet("came")
    try:
        backend: Any = dist.ProcessGroupGloo(store, group.rank, group.size, datetime.timedelta(minutes=1))
        backend._set_default_timeout(group.timeout())
    except (RuntimeError, AttributeError) as error:
        store.add("failed", 1)
        logging.getLogger("libwds").warning(
            "Join will wait for the GPU in each step, since Gloo cannot connect the ranks (%s); name their network in "
            "GLOO_SOCKET_IFNAME",
            error,
        )
    meet("tried")
    return None if store.add("failed", 0) else HostGroup(backend)
