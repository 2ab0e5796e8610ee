"""Small datasets that wrap others. The methods of `DataPipeline` with these names are the usual way."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

from . import utils
from ._left_out import left_out
from ._ranks import warn_of_rank_faults
from .pytorch import IterableDataset


class MockDataset(IterableDataset[Any]):
    """One sample, `length` times."""

    def __init__(self, sample: Any, length: int) -> None:
        self.sample = sample
        self.length = length

    def __iter__(self) -> Iterator[Any]:
        return itertools.repeat(self.sample, self.length)


class with_epoch(IterableDataset[Any]):
    """`length` items of a dataset, which starts again whenever it runs out."""

    def __init__(self, dataset: Iterable[Any], length: int) -> None:
        self.dataset = dataset
        self.length = length

    def invoke(self, dataset: Iterable[Any]) -> Iterator[Any]:
        """The same for another dataset."""
        return itertools.islice(utils.repeatedly(dataset), self.length)

    def __iter__(self) -> Iterator[Any]:
        warn_of_rank_faults(self)
        return self.invoke(self.dataset)


class with_length(IterableDataset[Any], utils.PipelineStage):
    """A dataset that reports this length, whatever it gives."""

    def __init__(self, dataset: Iterable[Any], length: int) -> None:
        self.dataset = dataset
        self.length = length

    def invoke(self, dataset: Iterable[Any]) -> Iterator[Any]:
        """The items of another dataset, unchanged."""
        return iter(dataset)

    run = invoke

    def __iter__(self) -> Iterator[Any]:
        return iter(self.dataset)

    def __len__(self) -> int:
        return self.length


__getattr__ = left_out(__name__, {"repeatedly": "the method repeat(), or utils.repeatedly"})
