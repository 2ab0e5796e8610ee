"""Warns of pipelines that would hang, or repeat data, on several ranks or workers. It changes none of them."""

import functools
import inspect
import logging
import mmap
import sys
from collections.abc import Iterator
from typing import Any

from . import cache, filters, shardlists, tariterators
from .mix import RandomMix, RoundRobin
from .pytorch import DataLoader
from .utils import pytorch_worker_info

_FAULTS = {
    "no rank split": "the pipeline has no split_by_node, so every rank reads all the shards, "
    "unless you divide the data yourself",
    "no worker split": "the pipeline has no split_by_worker, so every DataLoader worker reads all of its rank's "
    "shards, unless you divide the data yourself",
    "unseeded": "each rank or worker shuffles the shards in its own way before they are split, so some are read twice "
    "and others never; give that shuffle a seed, or call set_epoch on a YAML spec",
    "uneven": "the ranks read whole shards and may run out at different steps, which hangs DistributedDataParallel",
    "starved": "there are fewer shards than workers on all ranks, so some get no data, which can hang the others",
}
# One flag for each fault. Forked workers share this memory, so that each epoch's new workers do not warn again.
_warned = mmap.mmap(-1, len(_FAULTS))
_OPENERS = (tariterators.tarfile_samples, tariterators.url_opener)
_SPLITTERS = (shardlists.split_by_node, shardlists.split_by_worker, shardlists.single_node_only)


def warn_of_rank_faults(pipeline: Any) -> None:
    """Called when a pipeline starts. The outermost one speaks for those inside it, since it may limit their steps."""
    if _is_pipeline(pipeline) and pipeline._is_inside_another:
        return
    _, ranks, worker, workers = pytorch_worker_info()
    for fault in set(_faults(pipeline, ranks, workers, is_limited=False)) if worker == 0 else ():
        index = list(_FAULTS).index(fault)
        if not _warned[index]:
            _warned[index] = 1
            logging.getLogger("libwds").warning(
                "%s. The native pipeline, libwds.dataset(), gives each rank and worker its own samples and the same "
                "number of steps.",
                _FAULTS[fault],
            )


def _faults(dataset: Any, ranks: int, workers: int, is_limited: bool) -> Iterator[str]:
    if isinstance(dataset, DataLoader):
        yield from _inner_faults(dataset.dataset, ranks, max(1, dataset.num_workers), is_limited)
    elif isinstance(dataset, RandomMix | RoundRobin):
        for part in dataset.datasets:
            yield from _inner_faults(part, ranks, workers, is_limited)
    elif type(dataset).__name__ == "with_epoch":
        yield from _inner_faults(dataset.dataset, ranks, workers, is_limited=True)
    elif _is_pipeline(dataset):
        source, *stages = dataset.pipeline
        is_limited = is_limited or dataset._has_step_limit() or dataset.repetitions == sys.maxsize
        if type(source) in (shardlists.SimpleShardList, shardlists.MultiShardSample):
            yield from _split_faults(source, stages, ranks, workers, is_limited)
        else:
            yield from _inner_faults(source, ranks, workers, is_limited)


def _is_pipeline(dataset: Any) -> bool:
    return hasattr(dataset, "iterator1") and bool(dataset.pipeline)


def _inner_faults(dataset: Any, ranks: int, workers: int, is_limited: bool) -> Iterator[str]:
    if _is_pipeline(dataset):
        dataset._is_inside_another = True
    return _faults(dataset, ranks, workers, is_limited)


def _function_of(stage: Any) -> Any:
    if isinstance(stage, functools.partial):
        return stage.func
    return stage.f if isinstance(stage, filters.FilterFunction) else stage


def _is_unseeded_shuffle(stage: Any) -> bool:
    if _function_of(stage) is not filters._shuffle or not isinstance(stage, filters.FilterFunction):
        return False
    given = inspect.signature(filters._shuffle).bind(None, *stage.args, **stage.kw).arguments
    return given.get("seed") is None and given.get("rng") is None


def _split_faults(source: Any, stages: list[Any], ranks: int, workers: int, is_limited: bool) -> Iterator[str]:
    functions = [_function_of(stage) for stage in stages]
    by_rank = ranks > 1 and shardlists.split_by_node in functions
    by_worker = workers > 1 and shardlists.split_by_worker in functions
    splitters = [shardlists.split_by_node] * by_rank + [shardlists.split_by_worker] * by_worker
    last_split = max(map(functions.index, splitters), default=0)
    if splitters and (source._differs_between_ranks or any(map(_is_unseeded_shuffle, stages[:last_split]))):
        yield "unseeded"
    if by_rank and not is_limited:
        yield "uneven"
    readers = ranks * (workers if by_worker else 1)
    if by_rank and isinstance(source, shardlists.SimpleShardList) and len(source) < readers:
        yield "starved"
    if _may_split_itself(functions):
        return
    if ranks > 1 and not by_rank and shardlists.single_node_only not in functions:
        yield "no rank split"
    if workers > 1 and not by_worker:
        yield "no worker split"


def _may_split_itself(functions: list[Any]) -> bool:
    """Whether a stage of the user's gets the shards, and so may divide them."""
    known = (*_SPLITTERS, shardlists.non_empty, filters._shuffle)
    for function in functions:
        if function in _OPENERS or isinstance(function, cache.StreamingOpen):
            return False
        if function not in known and not isinstance(function, filters.detshuffle):
            return True
    return False
