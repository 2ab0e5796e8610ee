"""The ranks of a job: which one this process is, and how to sum numbers across them."""

import sys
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

    def sum(self, values: npt.NDArray[np.int64]) -> None:
        import torch
        import torch.distributed as dist

        host = torch.from_numpy(values)
        sent = host.cuda() if dist.get_backend(self.process_group) == "nccl" else host
        try:
            dist.all_reduce(sent, group=self.process_group)
        except RuntimeError as error:
            raise GroupError(f"another rank has died or does not answer ({error}); see its output") from error
        host.copy_(sent)

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank."""
        import torch.distributed as dist

        values = [None] * self.size
        dist.all_gather_object(values, value, group=self.process_group)
        return values


def job_group(group: Any) -> Group:
    """As `as_group`, for a result over the whole job, of which this process alone may hold only a part."""
    ranks = as_group(group)
    if isinstance(ranks, _Alone) and (launched := _core.discover_rank()[1]) > 1:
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
    launched = RankInfo(*_core.discover_rank())
    return RankInfo(*(rank_of(group) or launched[:2]), launched.local_rank, launched.local_size)


def _torch_has_ranks() -> bool:
    dist = sys.modules.get("torch.distributed")  # If nobody has imported it, it cannot have been initialised.
    return bool(dist and dist.is_available() and dist.is_initialized())
