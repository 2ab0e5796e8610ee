"""Runs pipelines."""

import json
import logging
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _core, _exit
from ._checkpoints import guarded, is_checkpoint_of_job, is_saved_by_all_ranks
from ._epochs import Epoch, Steps, _count, _epoch_number, _known, _Offer
from ._errors import ProcessError, ResourceError, UsageError
from ._groups import Group, RankInfo, as_group, rank_of, replicas_of
from ._native import Binder
from ._options import IoOptions, SkipBudget
from ._pipeline import Pipeline, plain
from ._reports import Fault, LoaderStats, QueueStats, SkipCounts, SourceReport, StageStats
from ._stores import TorchStore, store_of
from ._trainers import epoch_of_trainer, has_lightning, is_launched_by_lightning, refuse_lossy_callers, refuse_replay
from ._typing import Self

if TYPE_CHECKING:
    from ._processes import Processes

OnError = Literal["fail", "skip"]
State = Mapping[str, Any]

_END = object()
_NEVER_SKIPPED = (UsageError, ResourceError, ProcessError, MemoryError)


class Loader:
    """Runs a pipeline on a pool of threads. The same seed and epoch give the same items on any number of them.

    `for batch in loader` runs the next epoch, and `loader.epoch(n)` runs epoch n. Arrays are NumPy arrays that share
    the batch's memory and keep it alive. Nothing is read until the loader is first used.

    Args:
        seed: The same on all ranks. Each rank's own random numbers are derived from it.
        rank: Give it together with `world_size`, or give neither. By default they come from `group`, or else from an
            initialised `torch.distributed`, or else from the variables of torchrun, mpirun or srun. Loaders that
            take their ranks from torch check that they all run the same epochs with the same seed.
        group: A torch process group, one dimension of a `DeviceMesh`, or a `Group`. With model parallelism, pass
            the data-parallel one.
        replicas: How many processes load as each rank, if you give `rank` yourself under model parallelism. It only
            tells `check_agreement` that they are meant to get the same batches.
        threads: The threads that decode, map and collate. 0 means this rank's share of the CPUs.
        processes: If above 0, your functions run in that many processes instead of on the threads. The batches and the
            state stay the same. It needs the package cloudpickle.
        prefetch: How many finished batches may wait for the trainer.
        queue_bytes: How many bytes of samples each of the loader's queues may hold.
        memory_budget: The bytes that all queues together may hold. 0 means a quarter of this rank's share of the
            machine. It does not cover shuffle buffers, and never changes the order.
        pad_batches: Keeps the rows of padding in batches, so that all ranks' batches have one shape, as a compiled
            model needs. You must then leave out the rows whose "__mask__" is false.
        on_error: With "skip", a bad sample or the rest of a bad shard is left out, with a warning through `logging`.
        skip_budget: How much may be skipped in one epoch.
        skip_exceptions: The exception types from your functions that mean bad data, besides `DataError`.
        error_handler: Decides for each `Fault` by returning "skip" or "fail", in place of `on_error` and the warning.
        io: Timeouts, credentials, the cache and the limits on input.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        group: Any = None,
        replicas: int = 1,
        threads: int = 0,
        processes: int = 0,
        prefetch: int = 2,
        queue_bytes: int = 4 << 20,
        memory_budget: int = 0,
        pad_batches: bool = False,
        on_error: OnError = "fail",
        skip_budget: SkipBudget | None = None,
        skip_exceptions: type[Exception] | Sequence[type[Exception]] = (),
        error_handler: Callable[[Fault], OnError] | None = None,
        io: IoOptions | None = None,
    ) -> None:
        self._forget_running_parts()
        if not isinstance(pipeline, Pipeline):
            raise TypeError(f"a Loader takes a pipeline, such as wds.dataset(shards), not {type(pipeline).__name__}")
        if not isinstance(processes, int) or processes < 0:
            raise UsageError(f"processes cannot be {processes!r}; pass 0 or more")
        skippable = (skip_exceptions,) if isinstance(skip_exceptions, type) else tuple(skip_exceptions)
        if skippable and on_error == "fail" and not error_handler:
            raise UsageError('skip_exceptions has no effect unless errors are skipped; add on_error="skip"')
        self.pipeline = pipeline
        self._group = group
        self._process_count = processes
        self._skippable = skippable
        self._error_handler = plain(error_handler)
        self._options: dict[str, Any] = {
            "seed": seed,
            "rank": rank,
            "world_size": world_size,
            "replicas": replicas,
            "threads": threads,
            "prefetch": prefetch,
            "queue_bytes": queue_bytes,
            "memory_budget": memory_budget,
            "pad_batches": pad_batches,
            "on_error": on_error,
            "skip_budget": skip_budget or SkipBudget(),
            "io": io or IoOptions(),
            "waiting_threads": 0,
            "share": 0,
            "shares": 1,
        }
        self._wanted_epoch: int | None = None
        self._pending_state: bytes | None = None
        self._knows_its_caller = False
        _core.Loader(pipeline._checked, Binder()(self._native_options()))  # This only checks the options.

    def _forget_running_parts(self) -> None:
        self._engine: _core.Loader | None = None
        self._binder: Binder | None = None
        self._processes: Processes | None = None
        self._store: TorchStore | None = None  # A dataset gives one to a loader whose rank it has fixed.
        self._ticket: int | None = None
        self._resumed = False
        self._awaits_ranks = False  # The engine was made before there was a process group.

    def _has_own_rank(self) -> bool:
        return self._options["rank"] is not None or self._options["world_size"] is not None

    def _ranks(self) -> dict[str, int]:
        found = None if self._has_own_rank() else rank_of(self._group)
        return {"rank": found[0], "world_size": found[1]} if found else {}

    def _group_or(self, group: Any) -> Group:
        return as_group(self._group if group is None else group)

    def _native_options(self) -> dict[str, Any]:
        skippable, handler = self._skippable, self._error_handler
        return self._options | {
            "skip_exceptions": lambda error: isinstance(error, skippable) and not isinstance(error, _NEVER_SKIPPED),
            "error_handler": handler and (lambda *fault: handler(Fault(*fault))),
        }

    def _engine_options(self) -> dict[str, Any]:
        waiting_threads = self._processes.calls_at_once if self._processes else 0
        replicas = max(self._options["replicas"], replicas_of(self._group))
        # Lightning runs a script alone up to `fit`, and then again for each rank. All must see the same up to there.
        alone = {"rank": 0, "world_size": 1} if not self._has_own_rank() and is_launched_by_lightning() else {}
        return (
            self._native_options()
            | (self._ranks() or alone)
            | {"waiting_threads": waiting_threads, "replicas": replicas}
        )

    def _may_become_a_rank(self) -> bool:
        """Whether it has only been used as the one process that Lightning may yet turn into several."""
        is_idle = self._ticket is None and not self._resumed
        return self._awaits_ranks and is_idle and has_lightning() and (not self._engine or self._engine.rank()[1] == 1)

    def _native(self) -> _core.Loader:
        """The engine. It is made at the first use, since `torch.distributed` is often initialised after the loader."""
        if self._may_become_a_rank() and self._ranks().get("world_size", 1) > 1:
            self.close()
            self._engine = self._pending_state = None
        if self._engine is None:
            self._awaits_ranks = not self._has_own_rank() and not self._ranks()
            if self._process_count:
                from ._processes import Processes

                self._processes = Processes(self._process_count)
            self._binder = Binder(self._processes)
            plan = self._binder(self.pipeline)
            self._engine = _core.Loader(plan, self._binder(self._engine_options()))
            _exit.in_use.add(self)
        if self._pending_state is not None:
            state, self._pending_state = self._pending_state, None
            self._engine.resume(state)
            self._resumed = True
        return self._engine

    # Running.

    def epoch(self, number: int) -> Epoch:
        """The items of that epoch, or what is left of it after `load_state_dict`. It ends any epoch that is running."""
        return Epoch(self, number)

    def __iter__(self) -> Iterator[Any]:
        """Runs the epoch that `set_epoch` has named, or else the next one."""
        return Steps(self._offers(None))

    def set_epoch(self, number: int) -> None:
        """Names the epoch that the next `for batch in loader` runs."""
        self._wanted_epoch = _epoch_number(number)

    def _offers(self, number: int | None) -> Generator[_Offer, None, None]:
        engine = self._native()
        self._require_same_rank()
        if self.rank.world_size > 1 and not self._knows_its_caller:
            refuse_lossy_callers()
        if not self._resumed:
            refuse_replay()
        if number is None:
            number = max(self.next_epoch, epoch_of_trainer() or 0) if self._wanted_epoch is None else self._wanted_epoch
        self._ticket = None
        self._prepare_to_run(engine)
        store = self._store or (store_of(self._group) if self._ranks() else None)
        ticket = self._ticket = engine.start(number, store)
        self._wanted_epoch, self._resumed = None, False
        try:
            while (item := self._take(engine, ticket)) is not _END:
                yield engine, ticket, item
                del item  # The batch's memory can then be used for the one after the next.
        finally:
            if ticket == self._ticket:
                self._end_epoch(engine, ticket)

    def _prepare_to_run(self, engine: _core.Loader) -> None:
        if self._processes and self._ticket is None:
            self._processes.start(lambda: engine.stop(None))

    def skip(self, steps: int, *, epoch: int | None = None) -> int:
        """Passes so many steps without decoding them, unless a filter must see them. Call it on all ranks alike.

        Inside a loop, the loop goes on after those steps, and after a `break` the next loop does. Otherwise they are
        the first steps of the next epoch, or of `epoch`. It stops at the epoch's end, and returns how many steps it
        has passed.
        """
        engine = self._native()
        self._require_same_rank()
        self._prepare_to_run(engine)
        passed = engine.skip(_count("steps", steps), self._named_epoch(epoch))
        if self._ticket is None:
            self._wanted_epoch, self._resumed = None, True
        return passed

    def peek(self, step: int, *, epoch: int | None = None, rank: int | None = None) -> Any:
        """The item of a step, counted from 0 in its epoch. The loader does not move.

        The default is this loader's rank, and `current_epoch` unless `set_epoch` has named another.
        To look at a job from outside, give the loader that job's seed and world size.
        """
        engine = self._native()
        self._prepare_to_run(engine)
        number = self._named_epoch(epoch)
        return self._finished(engine.item_at(_count("step", step), number, rank and _count("rank", rank)))

    def _named_epoch(self, epoch: int | None) -> int | None:
        if epoch is None:
            return self._wanted_epoch if self._ticket is None else self.current_epoch
        return _epoch_number(epoch)

    def _finished(self, item: Any) -> Any:
        return item

    def _require_same_rank(self) -> None:
        if (now := tuple(self._ranks().values())) and now != (before := self.rank[:2]):
            raise UsageError(
                f"the loader was first used as rank {before[0]} of {before[1]}, but this process is now rank {now[0]} "
                f"of {now[1]}; initialise torch.distributed before you use the loader, even for its length"
            )

    def _take(self, engine: _core.Loader, ticket: int) -> Any:
        return self._finished(engine.peek(ticket, _END))

    def _is_at_last_item(self) -> bool:
        """Whether the running epoch has no further item. It may wait for the next one."""
        engine = self._native()
        return self._ticket is None or engine.has_given_all() or engine.peek(self._ticket, _END) is _END

    def _end_epoch(self, engine: _core.Loader, ticket: int) -> None:
        self._ticket = None
        try:
            if self._processes and not engine.has_given_all():
                self._processes.stop()  # It comes first, since the engine's threads may be waiting for them.
        finally:
            engine.stop(ticket)

    def close(self) -> None:
        """Ends the loader's threads and processes now. Dropping the loader does the same. It can be used again."""
        self._ticket = None
        if self._processes:
            self._processes.stop()
        if self._engine:
            self._engine.stop(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        if vars(self):  # It is empty if the constructor's arguments were wrong.
            self.close()

    def _close_at_exit(self) -> None:
        self.close()

    # Where it stands.

    @property
    def rank(self) -> RankInfo:
        """This loader's rank and world size."""
        return RankInfo(*self._native().rank())

    @property
    def current_epoch(self) -> int:
        """The epoch that was last started, or that a loaded state names. At first it is 0."""
        return self._native().progress()[0]

    @property
    def next_epoch(self) -> int:
        """The epoch that `for batch in loader` would run.

        It follows the current one, even if that was left early, unless `set_epoch` or a loaded state has named
        another. A look at only the first item, as in `next(iter(loader))`, changes nothing.
        """
        engine = self._native()
        return engine.next_epoch() if self._wanted_epoch is None else self._wanted_epoch

    @property
    def position(self) -> int:
        """How many items of the current epoch the trainer has been handed."""
        return self._native().progress()[1]

    @property
    def finished(self) -> bool:
        """Whether the trainer has seen the end of the current epoch."""
        return self._native().progress()[2]

    @property
    def real_samples(self) -> int:
        """How many samples of the last item were not padding. It serves items that have no "__mask__"."""
        return self._native().progress()[3]

    @property
    def weight(self) -> float:
        """The factor for the last batch's mean loss: 1, or 0 for a step of padding, or its part of a `global_batch`."""
        return self._native().progress()[4]

    def length(self, epoch: int | None = None) -> int | None:
        """This rank's number of items in an epoch, or None if that is unknown.

        The default is the epoch that is running, or else the next one. Skipped samples can make an epoch shorter,
        unless a step count was promised.
        """
        number = self._named_epoch(epoch)
        return self._native().length(self.next_epoch if number is None else number)

    def __len__(self) -> int:
        return _known(self.length())

    def __getitem__(self, index: int) -> Any:
        raise TypeError(
            "a loader is no dataset, so loop over it in place of the DataLoader; for a DataLoader use "
            "libwds.torch.Dataset, and for transformers give the pipeline to libwds.huggingface.Trainer"
        )

    def __bool__(self) -> bool:
        return True

    def skipped(self) -> SkipCounts:
        """What the current epoch has skipped, also before a resume."""
        return SkipCounts(*self._native().skipped())

    def sources(self) -> dict[str, SourceReport]:
        """What each source of the mixture has given to this rank, by its name or else its number.

        With the rule "repeat" it counts from the start of the run. Otherwise it starts anew with each pass.
        """
        return {name: SourceReport(*numbers) for name, *numbers in self._native().sources()}  # type: ignore[arg-type]

    def stats(self) -> LoaderStats:
        """Where the time has gone. If `wait_seconds` stays near zero, the loader is fast enough."""
        stages, queues, *totals = self._native().stats()
        return LoaderStats([StageStats(*row) for row in stages], [QueueStats(*row) for row in queues], *totals)  # type: ignore[arg-type]

    # Saving and resuming.

    def state_dict(self) -> dict[str, Any]:
        """This rank's position, as a few kilobytes of plain JSON data. Taking it does not pause the prefetch.

        Lightning, Fabric and `torch.distributed.checkpoint` keep only one rank's result. So when they ask, it is
        `{"ranks": states}`, with the states of all ranks.
        """
        own = self._own_state()
        if not is_checkpoint_of_job():
            return guarded(own)
        group, states = self._group_or(None), [own]
        if is_saved_by_all_ranks() and 1 < self.rank.world_size <= group.size:
            states = _core.gather_states(json.dumps(own), group)
        return {"ranks": tuple(states)}  # A distributed checkpoint would take a list apart.

    def _own_state(self) -> dict[str, Any]:
        return self._native().state()

    def load_state_dict(self, state: State | Sequence[State]) -> None:
        """Goes on from a state, or from the list of all ranks' states that `gather_states` gives.

        A state from other shards, another seed or another pipeline is a `UsageError` that names the difference.
        A framework cannot call `continue_from`, so its `{"ranks": states}` is loaded by that, with each change logged.
        """
        if isinstance(state, Mapping) and "ranks" in state:
            for change in self.continue_from(state):
                if self.rank.rank == 0:
                    logging.getLogger("libwds").warning("since the checkpoint, %s", change)
            return
        self._ticket = self._wanted_epoch = self._pending_state = None
        self._native().resume(_as_json(state))
        self._resumed = True

    def continue_from(self, state: State | Sequence[State]) -> list[str]:
        """As `load_state_dict`, for a run that has been changed. Returns a sentence for each change that it found.

        It accepts another world size or number of workers, other weights, added or removed named sources, added shards,
        and another batch size or epoch length. Within each source's current pass, no sample comes again and none is
        left out. Pass every rank's state.
        """
        self._ticket = self._wanted_epoch = self._pending_state = None
        engine = self._native()
        self._prepare_to_run(engine)
        changes = engine.continue_from(_as_json(state))
        self._resumed = True
        return changes

    def __getstate__(self) -> dict[str, Any]:
        """A copy has no threads yet, and goes on where this loader stands."""
        copied = object.__new__(type(self))
        vars(copied).update(vars(self), _group=None)
        copied._forget_running_parts()
        if self._group is not None:
            copied._options = self._options | self._ranks()
        copied._awaits_ranks = self._may_become_a_rank()
        if (
            self._engine
            and self._ticket is None
            and self.position == 1
            and not self._resumed
            and self._engine.next_epoch() == self.current_epoch
        ):
            copied._wanted_epoch = self.next_epoch  # A look at the first item changes nothing.
        elif self._engine and (self._resumed or self.position or self.finished):
            copied._pending_state = json.dumps(self._engine.state()).encode()
        return dict(vars(copied))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.pipeline!r}, seed={self._options['seed']})"


def _as_json(state: State | Sequence[State]) -> bytes:
    return json.dumps(state.get("ranks", state) if isinstance(state, Mapping) else state).encode()
