"""What the trainer gets in place of a dataset and a DataLoader."""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch

from .._errors import UsageError
from .._groups import as_group, numbers_of
from .._join import JoinStep
from .._pipeline import Pipeline
from ..torch import Join, Loader
from ..torch._tensors import to_tensors
from ._packed import inputs_of_cut_rows, inputs_of_whole_samples

Collate = Callable[[list[Any]], Any]
_LABELS = ("__key__", "__url__", "__mask__")


class Samples:
    """A pipeline as the trainer's `train_dataset`, which must have a length unless there is a `max_steps`."""

    def __init__(self, pipeline: Pipeline, count: Callable[[Pipeline], int | None]) -> None:
        self.pipeline = pipeline
        self._count = count

    def __len__(self) -> int:
        if (count := self._count(self.pipeline)) is None:
            raise TypeError("the pipeline's length is unknown")
        return count

    def __repr__(self) -> str:
        return repr(self.pipeline)


def _model_inputs(collate: Collate, packs_samples: bool, features: list[Any]) -> Any:
    fields = features[0] if isinstance(features[0], Mapping) else {}
    if (packs_samples or "__keys__" in fields) and isinstance(fields.get("input_ids"), torch.Tensor):
        return inputs_of_whole_samples(collate, features)
    inputs = inputs_of_cut_rows(collate, features) if "input_ids.segment" in fields else collate(features)
    if isinstance(inputs, Mapping) and not inputs:
        raise UsageError(
            f"the model takes none of the samples' fields, which are {list(fields)}; name them after its arguments, as "
            'in .rename(pixel_values="jpg", labels="cls")'
        )
    return inputs


@dataclass(frozen=True)
class _Collator:
    """Makes a batch whose "inputs" are what `collate` makes of the samples, or without it the samples themselves."""

    collate: Collate | None

    def __call__(self, samples: list[Any]) -> dict[str, Any]:
        features = [
            {name: value for name, value in sample.items() if name not in _LABELS} if type(sample) is dict else sample
            for sample in samples
        ]
        return {"inputs": self.collate(to_tensors(features)) if self.collate else features}


class Batches:
    """This rank's batches. All ranks run the same steps, under a `Join`, whatever the pipeline's split and filters.

    Args:
        collates_ahead: Whether `collate` runs in the pipeline. Otherwise it runs when the trainer takes the batch, so
            that it draws from torch's global generator at the same points in every run.
        options: Those of `libwds.torch.Loader`.
    """

    def __init__(
        self,
        samples: Pipeline,
        collate: Collate,
        size: int,
        *,
        drop_last: bool,
        collates_ahead: bool,
        options: Mapping[str, Any],
    ) -> None:
        if samples._checked.gives_batches:
            raise UsageError("the trainer makes the batches, by its arguments; give it the pipeline without batched()")
        if options.get("pad_batches"):
            raise UsageError("the trainer cannot leave out padding; drop pad_batches from its loader_options")
        self.samples = samples
        self.size = size
        collate = functools.partial(_model_inputs, collate, samples._has_stage("packed_samples"))
        self._collate = None if collates_ahead else collate
        collator = _Collator(collate if collates_ahead else None)
        batches = samples.batched(size, collator, last="drop" if drop_last else "keep").uneven_steps()
        self.loader = Loader(batches, **({**options} if collates_ahead else {**options, "device": "cpu"}))
        self.loader._knows_its_caller = True
        self.step: JoinStep | None = None
        """The step whose batch was given last."""
        self.is_last = False
        """Whether no step follows it. Only `with_look_ahead` sets this."""
        self._epoch: int | None = None
        self._lengths: dict[int, int | None] = {}
        self._opened: tuple[JoinStep, Iterator[JoinStep]] | None = None

    def length(self, epoch: int) -> int | None:
        """The steps of an epoch, if all ranks know theirs. All ranks must ask for an epoch at the same point."""
        if epoch not in self._lengths:
            own = self.loader.length(epoch)
            lengths = of_all_ranks(-1 if own is None else own)
            self._lengths[epoch] = None if min(lengths) < 0 else max(lengths)
        return self._lengths[epoch]

    @functools.cached_property
    def _usual_length(self) -> int | None:
        """The trainer asks for it first, on all ranks. Later a callback may ask on one rank alone."""
        return self.length(self.loader.current_epoch + 1)

    def __len__(self) -> int:
        if (steps := self._usual_length) is None:
            raise TypeError("the pipeline's length is unknown")
        return steps

    def resume(self, states: list[dict[str, Any]]) -> None:
        self._lengths.clear()  # At another world size, the resumed epoch has a length of its own.
        try:
            self.loader.load_state_dict({"ranks": states})
        except UsageError as error:
            if "global_batch" not in str(error):
                raise
            raise UsageError(
                f"the checkpoint was saved at world size {states[0]['world_size']}, and a stage such as packed() keeps "
                "this pipeline at that size within an epoch; resume on as many ranks, or from a checkpoint of "
                'save_strategy="epoch", or set ignore_data_skip=True to begin the epoch anew'
            ) from error

    def set_epoch(self, epoch: int) -> None:
        self._epoch = epoch

    def open(self) -> bool:
        """Starts the next loop, and says whether it has any step."""
        steps = iter(Join(self.loader, self.loader.next_epoch if self._epoch is None else self._epoch, as_group(None)))
        first = next(steps, None)
        self._opened = None if first is None else (first, steps)
        return first is not None

    def _steps(self) -> Iterator[JoinStep]:
        if self._opened or self.open():
            assert self._opened
            (first, rest), self._opened = self._opened, None
            yield first
            yield from rest

    def _inputs(self, step: JoinStep) -> Any:
        self.step = step
        return self._collate(step.batch["inputs"]) if self._collate else step.batch["inputs"]

    def __iter__(self) -> Iterator[Any]:
        return map(self._inputs, self._steps())

    def with_look_ahead(self) -> Iterator[Any]:
        """As a loop over the batches, but it sets `is_last`. The loader's state is then one step ahead."""
        steps = self._steps()
        step = next(steps, None)
        while step is not None:
            following = next(steps, None)
            self.is_last = following is None
            yield self._inputs(step)
            step = following


def of_all_ranks(number: int) -> list[int]:
    """Every process's number."""
    return numbers_of(as_group(None), number)
