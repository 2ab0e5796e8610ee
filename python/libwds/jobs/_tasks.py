"""Runs single tasks of a job, in whichever process they are given to."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .. import _core
from .._errors import UsageError
from .._loader import Loader
from .._native import Binder
from .._options import SkipBudget
from .._pipeline import Pipeline
from .._shards import Shards
from .._sources import dataset
from .._writers import Encoders, encoded_sample

Task = tuple[int, int]

_LABELS = ("__key__", "__url__", "__mask__")
_BATCH_SIZE = 64


@dataclass(frozen=True)
class Recipe:
    """All that a process needs to run any task of a job."""

    arguments: dict[str, Any]
    """For the engine."""
    loader_options: dict[str, Any]
    prepare: Callable[[Pipeline], Pipeline] | None
    function: Callable[[Any], Mapping[str, Any]] | None
    encoders: Encoders

    def pipeline(self, shards: Shards) -> Pipeline:
        samples = dataset(shards)
        prepared = samples if self.prepare is None else self.prepare(samples)
        if not isinstance(prepared, Pipeline):
            raise TypeError("prepare must return a pipeline, as in prepare=lambda samples: samples.decode()")
        gives_batches = prepared._checked.gives_batches
        if self.function is None and gives_batches:
            raise UsageError("reshard writes samples, and prepare gives batches; end it with unbatched()")
        return prepared if self.function is None or gives_batches else prepared.batched(_BATCH_SIZE)


class Worker:
    """A job as one process sees it."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._binder = Binder()
        self.job = _core.Job(self._binder(recipe.arguments))

    def run(self, task: Task) -> None:
        if (reading := self.job.run(*task)) is None:
            return
        recipe, (shard, seed) = self._recipe, reading
        # A shard that was skipped would count as done, and its samples would be lost for good.
        budget = SkipBudget(samples=recipe.loader_options["skip_budget"].samples, shards=0)
        options: dict[str, Any] = recipe.loader_options | {
            "seed": seed,
            "rank": 0,
            "world_size": 1,
            "skip_budget": budget,
        }
        with Loader(recipe.pipeline(Shards._of_native(shard)), **options) as loader:
            for item in loader.epoch(0):
                if not isinstance(item, Mapping):
                    raise UsageError(f"prepare gives a {type(item).__name__}; a job needs dicts, which have the keys")
                for sample in [item] if recipe.function is None else _new_rows(item, recipe.function):
                    self.job.write(encoded_sample(sample, recipe.encoders, recipe.arguments["jpeg_quality"]))
            self.job.commit(task[1], loader.skipped().samples)


def _new_rows(batch: Mapping[str, Any], function: Callable[[Any], Mapping[str, Any]]) -> Iterator[dict[str, Any]]:
    keys = list(batch["__key__"])
    result = function(batch)
    if not isinstance(result, Mapping):
        raise UsageError(
            f'the function has returned a {type(result).__name__}; return a dict, such as {{"emb.npy": rows}}'
        )
    fields = {}
    for name, rows in result.items():
        if name in _LABELS:
            continue
        rows = rows.detach().cpu() if hasattr(rows, "detach") else rows
        count = len(rows) if isinstance(rows, list | tuple) or getattr(rows, "ndim", 0) > 0 else None
        if count != len(keys):
            found = f"a {type(rows).__name__}" if count is None else f"{count} rows"
            raise UsageError(
                f"the function has returned {found} as {name!r} for a batch of {len(keys)}; return an array or a list "
                "with one row for each sample"
            )
        fields[name] = rows
    for number, key in enumerate(keys):
        yield {"__key__": key} | {name: rows[number] for name, rows in fields.items()}
