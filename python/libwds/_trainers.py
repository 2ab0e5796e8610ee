"""Keeps a loader right inside a framework's training loop, also behind a DataLoader or a wrapper of the user's."""

import os
import sys
from typing import Any

from ._callers import caller, callers, calling_object, module_of
from ._errors import UsageError


def refuse_lossy_callers() -> None:
    """For a loader that reads only its rank's share: fails if the caller takes that share for all the data."""
    trainer = caller("transformers.trainer")
    splits = calling_object("accelerate.data_loader", "DataLoaderDispatcher", "IterableDatasetShard") is not None
    # After its first step, the evaluation may use a loader for another purpose, as in `compute_metrics`.
    evaluates = trainer and trainer.f_code.co_name == "evaluation_loop" and "step" not in trainer.f_locals
    if trainer and (splits or evaluates):
        raise UsageError(
            "transformers' Trainer expects every rank's dataset to hold all the data, and would lose or mix up this "
            "rank's share; use libwds.huggingface.Trainer, and give it the pipeline of samples as its dataset"
        )
    if splits:
        raise UsageError(
            "Accelerate would split this rank's share among the ranks again, and lose the rest; give "
            "accelerator.prepare a libwds.torch.Loader in place of the DataLoader"
        )


def is_counting_wrapper() -> bool:
    """Whether `set_epoch` is called by a wrapper that only counts its own loops, from 0 even after a resume."""
    wrappers = callers("lightning.fabric.wrappers", "accelerate.data_loader")
    return any(frame.f_code.co_name == "__iter__" for frame in wrappers)


def epoch_of_trainer() -> int | None:
    """The epoch of the Lightning or transformers trainer that is fetching its training data, if one is."""
    frame = caller("transformers.trainer")
    if frame and frame.f_code.co_name in ("get_batch_samples", "_run_epoch", "_inner_training_loop"):
        epochs = (outer.f_locals.get("epoch") for outer in callers("transformers.trainer"))
        return next((epoch for epoch in epochs if epoch is not None), None)
    loop = fetching_fit_loop()
    return None if loop is None else upcoming_epoch(loop)


def refuse_replay() -> None:
    """For a loader that has been given no state: fails if Lightning expects it to go on within an epoch."""
    loop = fetching_fit_loop()
    if (
        loop
        and resumes_within_epoch(loop)
        and not any(hasattr(each, "state_dict") for each in loop._combined_loader.flattened)
    ):
        raise UsageError(
            "Lightning resumes in the middle of an epoch, but a DataLoader would start that epoch again; give "
            "Lightning a libwds.torch.Loader in its place, which can go on from this checkpoint"
        )


def fetching_fit_loop() -> Any:
    """Lightning's fit loop, if it is opening or reading its training data. Otherwise it is None."""
    frames = list(callers("lightning.pytorch.loops"))
    modules = [module_of(frame).rpartition(".")[2] for frame in frames]
    if modules[:1] != ["fetchers"] or "evaluation_loop" in modules or "fit_loop" not in modules:
        return None
    return frames[modules.index("fit_loop")].f_locals["self"]


def resumes_within_epoch(loop: Any) -> bool:
    """Whether Lightning's fit loop has been restored to a step that is not the last of its epoch."""
    batches = loop.epoch_loop.batch_progress
    return bool(loop.epoch_loop.restarting and batches.current.processed > 0 and not batches.is_last_batch)


def upcoming_epoch(loop: Any) -> int:
    """The epoch that the next batch of Lightning's fit loop belongs to."""
    epochs, epoch_loop = loop.epoch_progress.current, loop.epoch_loop
    # After a checkpoint at an epoch's last step, that epoch has not been counted yet.
    is_over = epoch_loop.restarting and epoch_loop.batch_progress.is_last_batch and epochs.started > epochs.processed
    return int(epochs.processed + is_over)


def has_lightning() -> bool:
    """Whether Lightning or Fabric has been imported. Their scripts run as one process until they start the ranks."""
    return "lightning.fabric" in sys.modules or "lightning_fabric" in sys.modules


def is_launched_by_lightning() -> bool:
    """Whether Lightning's own launcher has started this process. It leaves the rank to `torch.distributed`."""
    return has_lightning() and "NODE_RANK" in os.environ and "RANK" not in os.environ
