"""What a loader does once `Accelerator.prepare` has been given it."""

import contextlib
import itertools
import logging
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import torch
from torch.utils.data import IterableDataset

from .._callers import calling_object
from .._checkpoints import read_states, write_state
from .._errors import UsageError
from .._trainers import epoch_of_trainer
from ._rows import gather_rows

if TYPE_CHECKING:
    from ._loader import Loader


class Prepared:
    """Stands for a prepared loader towards Accelerate, which asks it where the epoch ends and saves it."""

    remainder = 0  # No rows are to be cut from what has been gathered.

    def __init__(self, loader: "Loader", accelerator: Any) -> None:
        self._loader = loader
        self.accelerator = accelerator
        self._name = f"libwds_loader{accelerator._dataloaders.index(loader)}_rank"
        self._is_for_training = False
        self._mask: torch.Tensor | None = None
        self.has_restored = False
        """Whether the last `load_state` has found the loader's states."""
        parallel = accelerator.parallelism_config
        if parallel and parallel.non_data_parallel_size > 1 and loader.rank.world_size == accelerator.num_processes:
            raise UsageError(
                "the processes that share one model must get the same batches; give the loader the data-parallel "
                'dimension of the mesh, as in group=accelerator.torch_device_mesh["dp_shard"]'
            )
        accelerator.register_save_state_pre_hook(lambda models, weights, folder: self._save(folder))
        accelerator.register_load_state_pre_hook(lambda models, folder: self._load(folder))
        if "gather_for_metrics" not in vars(accelerator):
            _adapt(accelerator)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Makes this the loader that Accelerate asks."""
        gradients = self.accelerator.gradient_state
        gradients._add_dataloader(self)
        try:
            yield
        finally:
            if gradients.initialized:
                gradients._remove_dataloader(self)

    def note(self, batch: Any) -> None:
        """The loader is about to give that batch."""
        self._mask = batch.get("__mask__") if isinstance(batch, dict) else None

    @property
    def end_of_dataloader(self) -> bool:
        """Whether the trainer has the epoch's last batch. Accumulated gradients are applied then."""
        return self._loader._is_at_last_item()

    def _save(self, folder: str) -> None:
        # A validation loader must start afresh after a resume, and may have other data by then.
        if self._is_for_training:
            with contextlib.suppress(Exception):  # The loop will get the error of the next batch.
                self._loader._is_at_last_item()  # Without a length, only this look puts the epoch's end in the state.
            write_state(folder, self._name, self._loader._own_state())

    def _load(self, folder: str) -> None:
        states = read_states(folder, self._name)
        self.has_restored = bool(states)
        if states:
            self._loader.load_state_dict({"ranks": states})
            self._is_for_training = True
            # As for Accelerate's own loaders, the loop after an epoch's last step is a whole epoch.
            if self._loader._native().has_given_all():
                self._loader.set_epoch(self._loader.current_epoch + 1)

    def _real_rows(self) -> torch.Tensor:
        real = self._loader.real_samples
        if isinstance(self._mask, torch.Tensor) and self._mask.ndim == 1:
            return self._mask
        if self._loader._options["pad_batches"]:
            raise UsageError(
                'gather_for_metrics cannot find the padding; keep "__mask__" in a dict, or drop pad_batches'
            )
        return torch.arange(max(real, 1)) < real


def _adapt(accelerator: Any) -> None:
    """Accelerate has no hooks for these two methods, so this one object gets its own."""
    backward, gather_for_metrics = accelerator.backward, accelerator.gather_for_metrics

    def backward_and_note(*arguments: Any, **options: Any) -> Any:
        for running in accelerator.gradient_state.dataloader_references:
            if isinstance(running, Prepared):
                running._is_for_training = True
        return backward(*arguments, **options)

    def gather_real_rows(input_data: Any, use_gather_object: bool = False) -> Any:
        running = accelerator.gradient_state.active_dataloader
        if not isinstance(running, Prepared):
            return gather_for_metrics(input_data, use_gather_object)
        mask = running._real_rows()
        if not use_gather_object and _has_only_tensors(input_data):
            return gather_rows(input_data, accelerator.gather, mask, running._loader.pipeline._batch_size or 0)
        if isinstance(input_data, list | tuple) and len(input_data) == len(mask):
            input_data = list(itertools.compress(input_data, mask.tolist()))
        from accelerate.utils import gather_object

        return gather_object(input_data)

    accelerator.backward, accelerator.gather_for_metrics = backward_and_note, gather_real_rows


def _has_only_tensors(data: Any) -> bool:
    from accelerate.utils import recursively_apply

    try:
        recursively_apply(lambda tensor: tensor, data, error_on_other_type=True)
    except TypeError:
        return False
    return True


def warn_of_fast_schedule(accelerator: Any) -> None:
    """For a loader whose length was read before `prepare`, which for a DataLoader is that of the whole job."""
    steps_for_each_rank = accelerator.step_scheduler_with_optimizer and not accelerator.split_batches
    if (
        accelerator._schedulers
        and steps_for_each_rank
        and accelerator.num_processes > 1
        and accelerator.is_main_process
    ):
        logging.getLogger("libwds").warning(
            "len(loader) counts one rank's steps, and a prepared scheduler moves %d steps at a time; if its total "
            "comes from len(loader), multiply that by accelerator.num_processes",
            accelerator.num_processes,
        )


class LoaderAsDataset(IterableDataset[Any]):  # type: ignore[misc,unused-ignore]
    """A loader's `dataset`. `skip_first_batches` makes a DataLoader of it, and discards its first items."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader

    def __len__(self) -> int:
        return len(self._loader)

    def set_epoch(self, epoch: int) -> None:
        self._loader.set_epoch(epoch)

    def __iter__(self) -> Iterator[Any]:
        loader = self._loader
        skipping = calling_object("accelerate.data_loader", "SkipDataLoader")
        discarded = getattr(skipping, "skip_batches", 0)
        placeholders = itertools.repeat(None, discarded)
        if skipping is None or not loader._resumed or loader.position == 0:
            if discarded:
                loader.skip(discarded, epoch=max(loader.next_epoch, epoch_of_trainer() or 0))
            return itertools.chain(placeholders, loader)
        # A loaded state has passed those batches already.
        is_over = loader._native().has_given_all()
        if discarded != loader.position and not (is_over and discarded == 0):
            raise UsageError(
                f"skip_first_batches is to pass {discarded} batches, but the checkpoint was saved after "
                f"{loader.position} batches of epoch {loader.current_epoch}, so the script would lose or repeat data; "
                "leave that call out, and start the loop over the epochs at loader.next_epoch"
            )
        if is_over:
            loader.set_epoch(loader.current_epoch + 1)
        return itertools.chain(placeholders, () if is_over and discarded else loader)
