"""Ranks, workers, seeds and small helpers."""

import fnmatch
import functools
import glob
import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _core
from ._left_out import left_out

enforce_security = os.environ.get("WDS_SECURE", "0") not in ("", "0")
"""Whether commands, pickles and local files through `gopen` are refused."""


class PipelineStage:
    """The base of a stage that keeps state from pass to pass. Give it a method `run(source)`."""

    def invoke(self, *args: Any, **kw: Any) -> Any:
        """A `DataPipeline` calls `run`, not this."""
        raise NotImplementedError(f"{type(self).__name__} has no invoke(); call its run(source)")


def pytorch_worker_info(group: Any = None) -> tuple[int, int, int, int]:
    """The rank, the world size, the DataLoader worker and the number of those. The environment goes before torch."""
    ranks = _from_variables("RANK", "WORLD_SIZE")
    distributed = sys.modules.get("torch.distributed")
    if not ranks and distributed and distributed.is_available() and distributed.is_initialized():
        ranks = distributed.get_rank(group), distributed.get_world_size(group)
    workers = _from_variables("WORKER", "NUM_WORKERS")
    data = sys.modules.get("torch.utils.data")
    if not workers and data and (worker := data.get_worker_info()):
        workers = worker.id, worker.num_workers
    return (ranks or (0, 1)) + (workers or (0, 1))


def _from_variables(index: str, count: str) -> tuple[int, int] | None:
    return (int(os.environ[index]), int(os.environ[count])) if {index, count} <= os.environ.keys() else None


def pytorch_worker_seed(group: Any = None) -> int:
    """A number that differs for each worker of each rank."""
    rank, _, worker, _ = pytorch_worker_info(group)
    return 1000 * rank + worker


def make_seed(*args: object) -> int:
    """Folds the arguments' hashes into a seed of 31 bits."""
    return functools.reduce(lambda seed, part: (31 * seed + hash(part)) % 2**31, args, 0)


def guess_batchsize(batch: Sequence[Any]) -> int:
    """The length of the batch's first column."""
    return len(batch[0])


def repeatedly(
    source: Iterable[Any],
    nepochs: int | None = None,
    nbatches: int | None = None,
    nsamples: int | None = None,
    batchsize: Callable[..., int] = guess_batchsize,
) -> Iterator[Any]:
    """Runs through `source` again and again, until one of the limits is reached or a pass is empty."""
    batches = samples = 0
    for epoch in itertools.count(1):
        before = batches
        for batch in source:
            yield batch
            batches += 1
            samples += 0 if nsamples is None else batchsize(batch)
            if _has_reached(batches, nbatches) or _has_reached(samples, nsamples):
                return
        if batches == before or _has_reached(epoch, nepochs):
            return


def _has_reached(count: int, limit: int | None) -> bool:
    return limit is not None and count >= limit


def identity(x: Any) -> Any:
    """Returns its argument."""
    return x


def is_iterable(obj: object) -> bool:
    """Whether it is an iterable other than text or bytes."""
    return isinstance(obj, Iterable) and not isinstance(obj, str | bytes)


def glob_with_braces(pattern: str) -> list[str]:
    """The paths that match a pattern with wildcards and braces."""
    return [path for plain in _core.expand_braces(pattern) for path in glob.glob(plain)]


def fnmatch_with_braces(filename: str, pattern: str) -> bool:
    """Whether a name matches a pattern with wildcards and braces."""
    return any(fnmatch.fnmatch(filename, plain) for plain in _core.expand_braces(pattern))


def compute_sample_weights(n_w_pairs: Iterable[tuple[float, float]]) -> Any:
    """For pairs of a count and a weight, their products as shares of the largest product."""
    products = np.array([count * weight for count, weight in n_w_pairs])
    return products / products.max()


def require(condition: object, message: str) -> None:
    """Raises the `AssertionError` that programs written for webdataset expect, also under `python -O`."""
    if not condition:
        raise AssertionError(message)


__getattr__ = left_out(
    __name__,
    {
        "repeatedly0": "repeatedly",
        "safe_eval": "ast.literal_eval",
        "lookup_sym": "getattr on the module",
        "deprecated obsolete ObsoleteException": "the module warnings",
    },
)
