"""Keeps transformers' training loop and the loader at the same step, also after a resume."""

import functools
import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import torch
import transformers

from .._checkpoints import read_states, write_state
from .._errors import UsageError
from ._batches import Batches, of_all_ranks
from ._overriding import overriding

_STATE_FILES = "libwds_loader_rank"

if TYPE_CHECKING:
    Base = Any
else:
    Base = object


@dataclass
class _Run:
    """Where a call of `train` stands."""

    batches: Batches
    first_epoch: int = 0
    first_step: int = 0
    """The batches of the first epoch that came before the checkpoint."""
    global_step: int = 0
    """The optimizer's steps before the checkpoint."""


class _EpochFraction(transformers.TrainerCallback):  # type: ignore[misc,unused-ignore]
    """The trainer is told only of the steps that are left, so it would count a resumed epoch from its start."""

    def __init__(self, epoch: int, share_left: float) -> None:
        self._end, self._share_left = epoch + 1, share_left

    def on_step_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        state.epoch = self._end - (self._end - state.epoch) * self._share_left


class Training(Base):  # type: ignore[misc]
    """The part of `TrainerMixin` that trains."""

    _run: _Run | None = None
    _checkpoint: str | None = None

    def _inner_training_loop(self, *arguments: Any, resume_from_checkpoint: str | None = None, **others: Any) -> Any:
        self._checkpoint, self._run = resume_from_checkpoint, None
        self._weights: list[float] = []  # For each batch that has been fetched and not yet trained on.
        try:
            return super()._inner_training_loop(*arguments, resume_from_checkpoint=resume_from_checkpoint, **others)
        finally:
            if self._run:
                self._run.batches.loader.close()
            self._run = None

    def set_initial_training_values(self, args: Any, dataloader: Any) -> tuple[Any, ...]:
        values = super().set_initial_training_values(args, dataloader)
        if not isinstance(dataloader, Batches):
            return tuple(values)
        self._run = run = _Run(dataloader)
        if self._checkpoint is None:
            return tuple(values)
        epochs, updates_per_epoch, *counts, max_steps = values
        self._resume(run, os.fspath(self._checkpoint), updates_per_epoch)
        if (length := dataloader.length(run.first_epoch)) is not None:
            # At another world size or batch size, the epochs so far have taken another number of steps.
            updates_left = math.ceil((length - run.first_step) / args.gradient_accumulation_steps)
            surplus = run.global_step + updates_left - (run.first_epoch + 1) * updates_per_epoch
            if args.max_steps > 0:
                epochs = math.ceil((max_steps - surplus) / updates_per_epoch)
            else:
                max_steps += surplus
        return epochs, updates_per_epoch, *counts, max_steps

    def _resume(self, run: _Run, checkpoint: str, updates_per_epoch: int) -> None:
        loader = run.batches.loader
        state = transformers.TrainerState.load_from_json(os.path.join(checkpoint, "trainer_state.json"))
        run.global_step = state.global_step
        states = [] if self.args.ignore_data_skip else read_states(checkpoint, _STATE_FILES)
        if states:
            run.batches.resume(states)
            run.first_epoch, run.first_step = loader.current_epoch, max(of_all_ranks(loader.position))
            if min(of_all_ranks(loader.finished)) or run.first_step == run.batches.length(run.first_epoch):
                run.first_epoch, run.first_step = run.first_epoch + 1, 0
        elif self.args.ignore_data_skip:
            run.first_epoch = int(state.epoch or 0)
        elif run.batches.length(0) is None:
            raise UsageError(
                f"{checkpoint} has no state of the loader, and without a length its step cannot be found; resume from "
                "a checkpoint of this trainer, or set ignore_data_skip=True to begin the data anew"
            )
        else:
            run.first_epoch, updates = divmod(state.global_step, updates_per_epoch)
            run.first_step = loader.skip(updates * self.args.gradient_accumulation_steps, epoch=run.first_epoch)

    def _init_training_state(self, *arguments: Any, **options: Any) -> tuple[int, int]:
        epoch, step = super()._init_training_state(*arguments, **options)
        return (self._run.first_epoch, 0) if self._run else (epoch, step)

    def _run_epoch(self, **given: Any) -> None:
        run, epoch = self._run, given["epoch"]
        if run is None:
            super()._run_epoch(**given)
            return
        run.batches.set_epoch(epoch)
        done = run.first_step if epoch == run.first_epoch else 0
        if not run.batches.open() and done > 0:  # Without a length, only this shows that the epoch was over.
            self._load_rng_state(self._checkpoint)
            return
        length = run.batches.length(epoch)
        if length:
            updates = math.ceil((length - done) / self.args.gradient_accumulation_steps)
            given |= {"steps_in_epoch": length - done, "num_update_steps_per_epoch": updates}
        fraction = _EpochFraction(epoch, 1 - done / length if length else 1)
        self.callback_handler.callbacks.insert(0, fraction)
        try:
            super()._run_epoch(**given)
        finally:
            self.callback_handler.callbacks.remove(fraction)

    def get_batch_samples(self, epoch_iterator: Iterator[Any], num_batches: int, device: Any) -> tuple[list[Any], Any]:
        if self._run is None:
            return super().get_batch_samples(epoch_iterator, num_batches, device)  # type: ignore[no-any-return]
        batches: list[Any] = []
        steps = []
        while len(batches) < num_batches and (batch := next(epoch_iterator, None)) is not None:
            batches.append(batch)
            steps.append(self._run.batches.step)
        self.control.should_epoch_stop = not batches
        rows = [step.samples if step else 0 for step in steps]
        # An epoch has ended before the trainer expected it. It applies the gradients only after all these batches.
        while 0 < len(batches) < num_batches:
            batches.append(dict(batches[-1]))
            rows.append(0)
        count_items = self._get_num_items_in_batch

        def count_real_items(given: list[Any], where: Any) -> Any:
            return count_items(
                [each if real else _unlabelled(each) for each, real in zip(given, rows, strict=True)], where
            )

        with overriding(self, _get_num_items_in_batch=count_real_items):
            batches, items = super().get_batch_samples(iter(batches), num_batches, device)
        # A loss that is not divided by the number of labels is a mean over its batch, and batches differ in size.
        usual = sum(step.total_samples / step.world_size for step in steps if step) / max(len(batches), 1)
        self._weights = [float(real > 0) if items is not None or not real else real / usual for real in rows]
        return batches, items

    def training_step(self, *arguments: Any, **options: Any) -> Any:
        weight = self._weights.pop(0) if self._run and self._weights else 1
        if weight == 1:
            return super().training_step(*arguments, **options)
        compute_loss = self.compute_loss
        with overriding(self, compute_loss=lambda *given, **named: compute_loss(*given, **named) * weight):
            return super().training_step(*arguments, **options)

    def _load_optimizer_and_scheduler(self, checkpoint: str | None) -> None:
        # On several ranks without GPUs, transformers would load to "cpu:0", which torch refuses.
        device = torch.device("cpu") if self.args.device.type == "cpu" else self.args.device
        with overriding(self.args, _setup_devices=device):
            super()._load_optimizer_and_scheduler(checkpoint)

    def _save_checkpoint(self, *arguments: Any, **options: Any) -> None:
        # transformers would save some models, such as ViT, under older names, and then resume without those weights.
        model = self.accelerator.unwrap_model(self.model, keep_torch_compile=False)
        save = model.save_pretrained if isinstance(model, transformers.PreTrainedModel) else None
        with overriding(
            model, **{"save_pretrained": functools.partial(save, save_original_format=False)} if save else {}
        ):
            super()._save_checkpoint(*arguments, **options)

    def _save_rng_state(self, output_dir: str) -> None:
        """Every rank calls this for each checkpoint that can be resumed, before the checkpoint is complete."""
        super()._save_rng_state(output_dir)
        if self._run:
            write_state(output_dir, _STATE_FILES, self._run.batches.loader._own_state())


def _unlabelled(batch: Any) -> dict[str, Any]:
    """The batch with labels that the trainer does not count."""
    names = [name for name in ("labels", "shift_labels") if isinstance(batch.get(name), torch.Tensor)]
    return {**batch} | {name: torch.full_like(batch[name], -100, dtype=torch.int64) for name in names}
