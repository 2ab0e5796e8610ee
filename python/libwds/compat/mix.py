"""Mixtures of datasets. Each ends with its first dataset that runs out, or with `longest` when the last does."""

import collections
import random
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .pytorch import IterableDataset

_END = object()


def _in_turns(sources: Iterable[Iterator[Any]], longest: bool) -> Iterator[Any]:
    waiting = collections.deque(sources)
    while waiting:
        source = waiting.popleft()
        if (item := next(source, _END)) is not _END:
            waiting.append(source)
            yield item
        elif not longest:
            return


def round_robin_shortest(*sources: Iterator[Any]) -> Iterator[Any]:
    """One item from each iterator in turn, until one runs out."""
    return _in_turns(sources, longest=False)


def round_robin_longest(*sources: Iterator[Any]) -> Iterator[Any]:
    """One item from each iterator in turn, until all have run out."""
    return _in_turns(sources, longest=True)


def random_samples(
    sources: Sequence[Iterator[Any]], probs: Iterable[float] | None = None, longest: bool = False
) -> Iterator[Any]:
    """Each item from a random iterator, in proportion to `probs`. It draws from the module `random`."""
    weights = dict(enumerate([1.0] * len(sources) if probs is None else probs))
    if len(weights) != len(sources):
        raise ValueError(f"there are {len(sources)} datasets and {len(weights)} probabilities; give one for each")
    while any(weights.values()):
        (index,) = random.choices(list(weights), list(weights.values()))
        if (item := next(sources[index], _END)) is not _END:
            yield item
        elif longest:
            del weights[index]
        else:
            return


class RoundRobin(IterableDataset[Any]):
    """Takes one item from each dataset in turn."""

    def __init__(self, datasets: Sequence[Iterable[Any]], longest: bool = False) -> None:
        self.datasets = datasets
        self.longest = longest

    def __iter__(self) -> Iterator[Any]:
        return _in_turns([iter(dataset) for dataset in self.datasets], self.longest)


class RandomMix(IterableDataset[Any]):
    """Takes each item from a random dataset, in proportion to `probs`, or equally if there are none."""

    def __init__(
        self, datasets: Sequence[Iterable[Any]], probs: Sequence[float] | None = None, longest: bool = False
    ) -> None:
        self.datasets = datasets
        self.probs = probs
        self.longest = longest

    def __iter__(self) -> Iterator[Any]:
        return random_samples([iter(dataset) for dataset in self.datasets], self.probs, self.longest)
