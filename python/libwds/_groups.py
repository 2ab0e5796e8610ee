"""The ranks of a job: which one this process is, and how to sum numbers across them."""

import contextlib
import datetime
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import numpy.typing as npt

from . import _core
from ._errors import GroupError, UsageError


class RankInfo(NamedTuple):
    """A process's place in a distributed job."""

    rank: int
    world_size: int
    local_rank: int
    local_size: int
    """The number of ranks on this machine."""


@runtime_checkable
class Group(Protocol):
    """What `Join` and the other collectives need of a transport, such as MPI.

    Wherever a group is wanted, a torch process group or one dimension of a `DeviceMesh` works too.
    """

    rank: int
    size: int

    def sum(self, values: npt.NDArray[np.int64]) -> None:
        """Replaces each value with its sum over all ranks."""


class _Alone:
    rank = 0
    size = 1

    def sum(self, values: npt.NDArray[np.int64]) -> None:
        pass


class TorchGroup:
    """A process group of `torch.distributed`."""

    def __init__(self, group: Any) -> None:
        import torch.distributed as dist

        if hasattr(group, "get_group"):
            if group.ndim != 1:
                raise UsageError(f'the mesh has {group.ndim} dimensions; pass the data-parallel one, as in mesh["dp"]')
            group = group.get_group()
        self.process_group = group
        self.rank: int = dist.get_rank(group)
        self.size: int = dist.get_world_size(group)

    def _own(self) -> Any:
        import torch.distributed as dist

        return self.process_group or dist.group.WORLD

    def device(self) -> str:
        """Where a collective's numbers must lie. As in torch, that is the CPU if the group can use it."""
        kinds = [device.type for device in self._own()._device_types]
        return "cpu" if "cpu" in kinds or not kinds else str(self._own().bound_device_id or kinds[0])

    def timeout(self) -> datetime.timedelta:
        """How long the group's collectives wait for a rank."""
        own = self._own()
        options = getattr(own._get_backend(own._device_types[0]), "options", None)
        timeout: datetime.timedelta = getattr(options, "_timeout", None) or self.store().timeout
        return timeout

    def store(self) -> Any:
        import torch.distributed as dist

        return dist.distributed_c10d._get_process_group_store(self._own())

    def sum(self, values: npt.NDArray[np.int64]) -> None:
        import torch
        import torch.distributed as dist

        host = torch.from_numpy(values)
        sent = host.to(self.device())
        with reporting_lost_ranks():
            dist.all_reduce(sent, group=self.process_group)
        host.copy_(sent)


def for_each_step(group: Group) -> Group:
    """The same ranks, for sums that must not wait for the GPU's work. All ranks must call it."""
    if not isinstance(group, TorchGroup) or group.device() == "cpu":
        return group
    from ._host_group import host_group_of

    return host_group_of(group) or group


@contextlib.contextmanager
def reporting_lost_ranks() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise GroupError(f"another rank has died or does not answer ({error}); see its output") from error


def numbers_of(group: Group, own: int) -> list[int]:
    """Every rank's number, on every rank."""
    numbers = np.zeros(group.size, np.int64)
    numbers[group.rank] = own
    group.sum(numbers)
    return [int(number) for number in numbers]


def job_group(group: Any) -> Group:
    """As `as_group`, for a result over the whole job, of which this process alone may hold only a part."""
    ranks = as_group(group)
    if isinstance(ranks, _Alone) and (launched := _core.discover_rank(None, None)[1]) > 1:
        raise UsageError(
            f"this process is one of {launched} ranks, but there is no process group, so the result would be this "
            "rank's alone; call torch.distributed.init_process_group() first, or pass a group"
        )
    return ranks


def as_group(group: Any) -> Group:
    """The given group. For None it is torch's default group if there is one, and else this process alone."""
    if isinstance(group, Group):
        return group
    return TorchGroup(group) if group is not None or _torch_has_ranks() else _Alone()


def rank_of(group: Any) -> tuple[int, int] | None:
    """The rank and the world size, if a group says them. Otherwise they are left to the launcher's variables."""
    ranks = as_group(group)
    return None if isinstance(ranks, _Alone) else (ranks.rank, ranks.size)


def replicas_of(group: Any) -> int:
    """How many processes of the job hold each rank of a data-parallel group."""
    if group is None or not _torch_has_ranks():
        return 1
    return max(1, as_group(None).size // as_group(group).size)


def discover_rank(group: Any = None) -> RankInfo:
    """This process's rank: in `group`, or else in `torch.distributed`, or else as torchrun, mpirun or srun gave it."""
    launched = RankInfo(*_core.discover_rank(*(rank_of(None) or (None, None))))
    return RankInfo(*(rank_of(group) or launched[:2]), launched.local_rank, launched.local_size)


def _torch_has_ranks() -> bool:
    dist = sys.modules.get("torch.distributed")  # If nobody has imported it, it cannot have been initialised.
    return bool(dist and dist.is_available() and dist.is_initialized())
