"""The trainer, and how it makes loaders of its datasets."""

from collections.abc import Mapping
from typing import Any

import transformers

from .. import _loader
from .._errors import UsageError
from .._pipeline import Pipeline
from ..torch import Dataset
from ._batches import Batches, Samples
from ._evaluation import Evaluation
from ._training import Training

if not hasattr(transformers.Trainer, "_run_epoch"):
    raise ImportError(
        f"libwds.huggingface does not work with transformers {transformers.__version__}; install 5.17 or later"
    )


class TrainerMixin(Training, Evaluation):
    """Lets any subclass of transformers' `Trainer` take pipelines of samples as its datasets. Name it first:

        class MyTrainer(libwds.huggingface.TrainerMixin, transformers.Seq2SeqTrainer): ...

    Each rank loads its own share, in batches of the size that the training arguments give, and `data_collator` makes
    the model's inputs of them. Checkpoints hold the loader's state, and resume at any world size. Datasets that are no
    pipelines are left to transformers.

    Args:
        loader_options: Further options for each `libwds.torch.Loader`, such as `on_error` or `io`. The seed is
            `data_seed` or else `seed` of the training arguments, and `processes` is their `dataloader_num_workers`.
    """

    def __init__(self, *arguments: Any, loader_options: Mapping[str, Any] | None = None, **options: Any) -> None:
        self._loader_options = dict(loader_options or {})
        self._evaluation_batches: dict[Pipeline, tuple[Any, Batches]] = {}
        self._counts: dict[Pipeline, int | None] = {}
        super().__init__(*arguments, **options)

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if transformers.Trainer in cls.__mro__[: cls.__mro__.index(TrainerMixin)]:
            raise TypeError(
                f"TrainerMixin has no effect after the trainer; write class {cls.__name__}(TrainerMixin, ...)"
            )

    @property
    def train_dataset(self) -> Any:
        """The training data. A pipeline is wrapped in an object that has a length and the attribute `pipeline`."""
        return self._train_dataset

    @train_dataset.setter
    def train_dataset(self, dataset: Any) -> None:
        pipeline = _pipeline_of(dataset)
        self._train_dataset = Samples(pipeline, self._count_samples) if pipeline else dataset

    def get_train_dataloader(self) -> Any:
        """This rank's training batches."""
        if (pipeline := _pipeline_of(self.train_dataset)) is None:
            return super().get_train_dataloader()
        if self.args.train_sampling_strategy not in ("random", "sequential"):
            raise UsageError(
                f"train_sampling_strategy={self.args.train_sampling_strategy!r} needs random access; leave it out, "
                "since the pipeline decides the order"
            )
        return self._batches_of(pipeline, self._train_batch_size, "Training")

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        """This rank's batches of that set, of the set with that name, or of `eval_dataset`."""
        named = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        pipeline = _pipeline_of(self.eval_dataset if named is None else named)
        return self._batches_to_evaluate(pipeline) if pipeline else super().get_eval_dataloader(eval_dataset)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        """This rank's batches of that set."""
        pipeline = _pipeline_of(test_dataset)
        return self._batches_to_evaluate(pipeline) if pipeline else super().get_test_dataloader(test_dataset)

    def num_examples(self, dataloader: Any) -> int:
        """The samples of one epoch on all ranks, for the log. It may count a few rows of padding."""
        count = self._count_samples(dataloader.samples) if isinstance(dataloader, Batches) else None
        return int(super().num_examples(dataloader) if count is None else count)

    def _batches_to_evaluate(self, pipeline: Pipeline) -> Batches:
        """The loader is kept, so that the shards are not listed again for each evaluation."""
        settings = (self.args.eval_batch_size, self.data_collator)
        if self._evaluation_batches.get(pipeline, [None])[0] != settings:
            self._evaluation_batches[pipeline] = settings, self._batches_of(pipeline, settings[0], "Evaluation")
        return self._evaluation_batches[pipeline][1]

    def _batches_of(self, pipeline: Pipeline, size: int, purpose: str) -> Batches:
        options = {"device": self.args.device, "processes": self.args.dataloader_num_workers} | self._options()
        collator = self.data_collator
        draws_nothing = (
            collator is transformers.default_data_collator or type(collator) is transformers.DefaultDataCollator
        )
        collate = self._get_collator_with_removed_columns(collator, description=purpose)
        return Batches(
            pipeline,
            collate,
            size,
            drop_last=self.args.dataloader_drop_last,
            collates_ahead=draws_nothing or options["processes"] > 0,
            options=options,
        )

    def _options(self) -> dict[str, Any]:
        replicas = self.get_tp_size() * self.get_cp_size() * self.get_sp_size()
        return {
            "seed": self.args.seed if self.args.data_seed is None else self.args.data_seed,
            "rank": self.args.process_index // replicas,
            "world_size": self.args.world_size // replicas,
            "replicas": replicas,
        } | self._loader_options

    def _count_samples(self, pipeline: Pipeline) -> int | None:
        if pipeline not in self._counts:
            options = {name: value for name, value in self._options().items() if name not in ("device", "processes")}
            own = _loader.Loader(pipeline.uneven_steps(), **options).length()
            self._counts[pipeline] = None if own is None else own * options["world_size"]
        return self._counts[pipeline]


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc,unused-ignore]
    """transformers' `Trainer`, whose `train_dataset`, `eval_dataset` and `predict` take pipelines of samples.

    A sample's fields are the model's arguments, such as "pixel_values" and "labels". `TrainerMixin` has the details.
    """


def _pipeline_of(dataset: Any) -> Pipeline | None:
    if isinstance(dataset, _loader.Loader | Dataset):
        raise UsageError(
            "the trainer makes its own loaders; give it the pipeline of samples, and the options in loader_options"
        )
    if isinstance(dataset, Samples):
        return dataset.pipeline
    return dataset if isinstance(dataset, Pipeline) else None
