"""The jobs, and their options."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from .._errors import UsageError
from .._groups import discover_rank, rank_of
from .._loader import OnError
from .._options import IoOptions, Path, SkipBudget
from .._pipeline import Pipeline
from .._shards import AnyShards, Shards
from .._writers import Encoders
from ._ray import Ray
from ._tasks import Recipe, Task, Worker
from ._versions import Version

Executor = Literal["local", "ray"] | Ray
Prepare = Callable[[Pipeline], Pipeline]


@dataclass(frozen=True)
class JobReport:
    """What a finished job has written."""

    index: str
    """The path or URL of the new shards' index, which is a spec for them."""
    shards: int
    samples: int
    skipped: int
    """The bad samples that were left out."""
    tasks: int
    """How many tasks this call has run. It is 0 if the job had finished before."""


def add_fields(
    shards: AnyShards,
    folder: Path,
    function: Callable[[dict[str, Any]], Mapping[str, Any]],
    *,
    prepare: Prepare | None = None,
    executor: Executor = "local",
    version: str | None = None,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    threads: int = 0,
    on_error: OnError = "fail",
    skip_budget: SkipBudget | None = None,
    skip_exceptions: type[Exception] | Sequence[type[Exception]] = (),
    encoders: Encoders | None = None,
    jpeg_quality: int = 100,
    temp_folder: Path | None = None,
    progress: bool = True,
    patience: float = 60,
    io: IoOptions | None = None,
) -> JobReport:
    """Writes new fields for each sample, so that `Shards(shards).joined_with(folder)` has them.

    Args:
        shards: Any shards. Of a view, each sample is taken once.
        folder: A local folder or an `s3://` URL. It gets one shard for each of `shards`, and an index.
        function: Takes a batch, and returns a dict of arrays, tensors or lists with one row for each sample. As in a
            writer, a field's extension says how it is stored: "emb.npy", "score.json", "txt". It runs on the calling
            thread, so it may use a GPU.
        prepare: Takes the pipeline of one shard's undecoded samples, and returns a longer one. If that gives no
            batches, batches of 64 are made.
        executor: With "local", the tasks run in this process, or are shared among the ranks that all make this call.
            With "ray" or a `Ray`, they run on the Ray cluster.
        version: Names your functions. An output that another version has begun is refused. The default is a digest
            of their code, which does not notice a new model, so write that one's results to a new folder.
        rank: With `world_size`, as in `Loader`. Pass 0 and 1 where only one of the ranks runs the job.
        on_error: With "skip", bad samples are left out, up to `skip_budget` in each shard. A bad shard always fails.
        temp_folder: Where a task keeps one shard's samples. By default it is beside a local output, or else in TMPDIR.
        progress: Whether rank 0 shows the progress on standard error.
        patience: A rank takes over the others' tasks once none has ended for this many seconds, and for three times
            its own longest task.

    `seed`, `threads`, `skip_exceptions` and `io` are as in `Loader`, and `encoders` and `jpeg_quality` are as in
    `TarWriter`.
    """
    if not callable(function):
        raise TypeError("add_fields takes the shards, the new folder, and then a function of a batch")
    return _run(folder, locals())


def reshard(
    shards: AnyShards,
    pattern: Path,
    *,
    shuffle: bool = False,
    max_samples: int = 100_000,
    target_bytes: int = 3_000_000_000,
    prepare: Prepare | None = None,
    executor: Executor = "local",
    version: str | None = None,
    seed: int = 0,
    rank: int | None = None,
    world_size: int | None = None,
    threads: int = 0,
    on_error: OnError = "fail",
    skip_budget: SkipBudget | None = None,
    skip_exceptions: type[Exception] | Sequence[type[Exception]] = (),
    encoders: Encoders | None = None,
    jpeg_quality: int = 100,
    temp_folder: Path | None = None,
    progress: bool = True,
    patience: float = 60,
    io: IoOptions | None = None,
) -> JobReport:
    """Writes the samples to new shards with an index. Their numbers of samples differ by one at most.

    Args:
        shards: Any shards. A view gives one pass, with its fields. A key that would come twice gets an ending, as in
            "a#wds-2".
        pattern: The new shards' name, local or in S3, such as "top-%06d.tar". Its ending may ask for compression.
        shuffle: Whether all samples are shuffled, so that each new shard has an equal part of each old one.
        max_samples: The most samples in a shard.
        target_bytes: The most bytes that the shards have on average, before compression.
        prepare: Takes the pipeline of one shard's undecoded samples, and adds stages that change, drop or add some.

    The other options are those of `add_fields`.
    """
    return _run(pattern, locals())


def _run(output: Path, given: dict[str, Any]) -> JobReport:
    executor = Ray() if given["executor"] == "ray" else given["executor"]
    if executor != "local" and not isinstance(executor, Ray):
        raise UsageError(f'executor cannot be {executor!r}; use "ray", or "local", which also serves torchrun and srun')
    if isinstance(given["shards"], Pipeline):
        raise TypeError(
            "a job takes shards, not a pipeline; give its stages as prepare=lambda samples: samples.decode()"
        )
    shards, io = Shards(given["shards"]), given["io"] or IoOptions()
    for_loader = ("threads", "on_error", "skip_exceptions")
    for_job = (
        "seed",
        "rank",
        "world_size",
        "jpeg_quality",
        "temp_folder",
        "progress",
        "patience",
        "shuffle",
        "max_samples",
        "target_bytes",
    )
    arguments: dict[str, Any] = {name: given.get(name) for name in for_job} | {
        "shards": shards,
        "output": output,
        "io": io,
    }
    if given["rank"] is None and given["world_size"] is None:
        arguments["rank"], arguments["world_size"] = (
            (0, 1) if isinstance(executor, Ray) else rank_of(None) or (None, None)
        )
    options = {name: given[name] for name in for_loader} | {
        "skip_budget": given["skip_budget"] or SkipBudget(),
        "io": io,
    }
    recipe = Recipe(arguments, options, given["prepare"], given.get("function"), dict(given["encoders"] or {}))
    stages = recipe.pipeline(Shards(""))  # This also refuses a wrong `prepare` before anything is written.
    ranks = arguments["world_size"] or discover_rank().world_size
    own = Version(
        recipe.function, recipe.prepare, stages, *stages._functions(), given["jpeg_quality"], world_size=ranks
    )
    arguments["version"] = own.digest if given["version"] is None else str(given["version"])
    arguments["variables"] = own.variables

    worker = Worker(recipe)

    def run_here(tasks: list[Task], note_done: Callable[[], None]) -> None:
        for task in tasks:
            worker.run(task)
            note_done()

    run = executor._start(recipe) if isinstance(executor, Ray) else run_here
    while tasks := worker.job.next_tasks():
        run(tasks, worker.job.note_done)
    return JobReport(*worker.job.report())
