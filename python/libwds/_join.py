"""Work that all ranks do together. Every rank must make the same calls."""

import json
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal, SupportsFloat

from . import _core
from ._checkpoints import guarded
from ._epochs import Steps, _Offer
from ._errors import UsageError
from ._groups import for_each_step, job_group
from ._loader import Loader


def check_agreement(loader: Loader, epoch: int, group: Any = None) -> None:
    """Checks that all ranks have the same seed, epoch, position, shards and pipeline, and that no rank is missing.

    If they differ, all of them raise a `GroupError` that names the difference. The group is the loader's by default.
    With model parallelism it may also be the whole job, in which several processes load as each rank.
    """
    _core.check_agreement(loader._native(), epoch, loader._group_or(group))


def gather_states(loader: Loader, group: Any = None) -> list[dict[str, Any]]:
    """Every rank's loader state, on every rank. `Loader.load_state_dict` takes this list."""
    states = _core.gather_states(json.dumps(loader._own_state()), loader._group_or(group))
    return [guarded(state) for state in states]


def sum_metrics(own: Mapping[str, SupportsFloat], group: Any = None) -> dict[str, float]:
    """Each metric's sum over all ranks. A rank that had no batch may lack some names, or all."""
    return _core.sum_metrics(dict(own), job_group(group))


@dataclass(frozen=True)
class JoinStep:
    """One step that all ranks take together."""

    batch: Any
    """None on a rank that has run out. Under `libwds.torch.Join` it is a batch of padding instead."""
    samples: int
    """The real samples on this rank."""
    total_samples: int
    """The real samples on all ranks."""
    world_size: int

    @property
    def weight(self) -> float:
        """This rank's share of the step's samples. Multiply its mean loss by this if the gradients are summed."""
        return self.samples / self.total_samples if self.samples else 0.0

    @property
    def scale(self) -> float:
        """Multiply this rank's mean loss by this if the gradients are averaged, as DistributedDataParallel does."""
        return self.weight * self.world_size


class Join:
    """One epoch for ranks with different numbers of steps. Iterating it gives a `JoinStep` for each step.

    A rank that has run out goes on stepping until the last one has, so that no collective is left waiting. With
    `until="first"`, all stop as soon as one runs out. If any rank's loader fails, all ranks raise an error.
    """

    def __init__(
        self, loader: Loader, epoch: int, group: Any = None, *, until: Literal["last", "first"] = "last"
    ) -> None:
        if until not in ("last", "first"):
            raise UsageError(f"until cannot be {until!r}; use one of last, first")
        self._loader = loader
        self._epoch = epoch
        self._group = loader._group_or(group)
        self._until_first = until == "first"

    def __iter__(self) -> Iterator[JoinStep]:
        return Steps(self._offers())

    def _offers(self) -> Generator[_Offer, None, None]:
        """A batch is handed over only once all ranks have agreed to take its step."""
        group = for_each_step(self._group)
        check_agreement(self._loader, self._epoch, group)
        with closing(self._loader._offers(self._epoch)) as offers:
            while True:
                engine, ticket, batch, failure = None, 0, None, None
                try:
                    engine, ticket, batch = next(offers, (None, 0, None))
                except Exception as error:
                    failure = error
                samples = engine.peeked_samples() if engine else None
                total = _core.agree_on_step(group, self._until_first, samples, failure)
                if total is None:
                    return
                yield engine, ticket, JoinStep(batch, samples or 0, total, self._group.size)
