"""What a loader does inside Lightning's loops."""

import logging
import sys
import weakref
from typing import TYPE_CHECKING, Any

from .._callers import caller
from .._errors import UsageError
from .._groups import TorchGroup, for_each_step, numbers_of
from .._trainers import resumes_within_epoch, upcoming_epoch

if TYPE_CHECKING:
    from ._loader import Loader


class LightningFit:
    """Keeps a training loader and Lightning's fit loop at the same step.

    Lightning's own number of the epoch cannot be followed. It names the epoch only after the first has been opened,
    and after some checkpoints it runs an empty epoch or counts one twice.
    """

    def __init__(self, loader: "Loader", loop: Any) -> None:
        self._loop = weakref.ref(loop)
        self._overfits = loop.trainer.overfit_batches > 0
        self._taken = 0
        self._state_before_last: dict[str, Any] | None = None
        group, limits = loader._group_or(None), loop._combined_loader.limits
        may_differ = len(limits) == 1 and loader.pipeline._has_stage("uneven_steps")
        self._uneven_ranks = for_each_step(group) if may_differ and isinstance(group, TorchGroup) else None
        self._steps = int(min(limits[0], sys.maxsize))
        goes_on = resumes_within_epoch(loop)
        if loop.is_resuming and (loader._resumed or self._load_ignored_state(loader, loop)):
            self._epoch = loader.current_epoch + (not goes_on and loader.position > 0)
        else:
            self._epoch = upcoming_epoch(loop)
            if goes_on:
                loader.skip(loop.epoch_loop.batch_progress.current.processed, epoch=self._epoch)
        epochs = loop.epoch_progress.current
        if loop.restarting and loop.epoch_loop.batch_progress.is_last_batch and epochs.started == epochs.processed:
            # With max_steps, Lightning would take the next epoch for the rest of this one, and end it after a step.
            loop._restarting = loop.epoch_loop.restarting = False
        if loop.restarting:
            self._align_step_count(loader, loop, goes_on)
        loader._wanted_epoch = self._epoch

    @staticmethod
    def _load_ignored_state(loader: "Loader", loop: Any) -> bool:
        """Lightning saves the state at an epoch's end too, but does not load it. A mixture needs it to go on."""
        stateful = [each for each in loop._combined_loader.flattened if hasattr(each, "load_state_dict")]
        states = loop._combined_loader_states_to_load
        if len(states) != len(stateful):
            return False
        try:
            loader.load_state_dict(states[stateful.index(loader)])
        except UsageError as error:  # Between two epochs, a run may well turn to other data.
            logging.getLogger("libwds").warning("the loader begins epoch %d afresh: %s", upcoming_epoch(loop), error)
            loader._forget_running_parts()
            return False
        return True

    @staticmethod
    def _align_step_count(loader: "Loader", loop: Any, goes_on: bool) -> None:
        """Lightning has one length for all epochs. At another world size, this epoch's rest must count towards that."""
        usual = loader.length(loader.current_epoch + 1)
        batches = loop.epoch_loop.batch_progress
        if usual is None or loop._combined_loader.limits != [usual] or not (goes_on or batches.is_last_batch):
            return
        left = (loader.length(loader.current_epoch) or 0) - loader.position if goes_on else 0
        batches.current.increment_by(usual - left - batches.current.processed)

    def _held(self) -> int:
        """Where there is no length, Lightning holds one batch that it has not trained on yet."""
        return len(getattr(getattr(self._loop(), "_data_fetcher", None), "batches", ()))

    def open(self) -> None:
        """Lightning has asked for a new iterator."""
        self._taken, self._state_before_last = 0, None

    def note_take(self, loader: "Loader") -> None:
        """The loader is about to give a batch."""
        self._taken += 1
        if getattr(getattr(self._loop(), "_data_fetcher", None), "length", 0) is None:
            self._state_before_last = loader._native().state()

    def note_result(self, has_batch: bool) -> None:
        """The loader has a batch, or has found the epoch's end."""
        if self._uneven_ranks and len(set(numbers_of(self._uneven_ranks, self._steps * has_batch))) > 1:
            raise UsageError(
                "the ranks have different numbers of steps, and Lightning would hang; in place of uneven_steps(), end "
                "the pipeline with .repeat().with_epoch(steps), or filter the data before training"
            )

    def begin_epoch(self, loader: "Loader") -> None:
        """Lightning begins an epoch. It is the loader's next, unless nothing of the current one has been trained on."""
        if self._taken > self._held() and not self._overfits:
            self._epoch = loader.current_epoch + 1
        loader._wanted_epoch = self._epoch

    def trained_state(self) -> dict[str, Any] | None:
        """The state without the batch that Lightning holds, or None if it holds none."""
        return self._state_before_last if self._held() else None


def weight_logged_means() -> None:
    """If Lightning is the caller, makes the means of `self.log` count each real sample once."""
    frame = caller("lightning.pytorch.loops")
    trainer = frame and getattr(frame.f_locals.get("self"), "trainer", None)
    if trainer is not None and not any(isinstance(callback, _ExactMeans) for callback in trainer.callbacks):
        package = sys.modules[frame.f_globals["__name__"].partition(".loops")[0]]  # type: ignore[union-attr]
        trainer.callbacks = [*trainer.callbacks, _exact_means(package.__name__)]


def _exact_means(package: str) -> Any:
    # Lightning comes as two packages, and each takes only callbacks of its own class.
    return type("ExactMeans", (_ExactMeans, sys.modules[package].Callback), {"package": package})()


class _ExactMeans:
    package: str

    def _begin(self, trainer: Any, module: Any, batch: Any, *numbers: int, **named: int) -> None:
        if isinstance(batch, dict) and getattr(batch.get("__mask__"), "ndim", 0) == 1:
            trainer._results.batch_size = batch["__mask__"].sum()

    def _end(self, trainer: Any, *others: Any, **named: Any) -> None:
        # Lightning averages the ranks' counts as whole numbers, so 19 and 18 samples would count as 36.
        for metric in trainer._results.values():
            if hasattr(metric, "cumulated_batch_size"):
                metric.cumulated_batch_size = metric.cumulated_batch_size.to(metric.value.dtype)

    on_train_batch_start = on_validation_batch_start = on_test_batch_start = _begin
    on_train_batch_end = on_validation_batch_end = on_test_batch_end = _end

    def __reduce__(self) -> tuple[Any, ...]:
        return _exact_means, (self.package,)
