"""Makes `evaluate` and `predict` on several ranks give the result of one process."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
import transformers
from accelerate.utils import gather_object

from .._core import redacted
from .._groups import as_group
from .._join import sum_metrics
from .._loader import Loader
from .._sources import shard_list
from ..torch._rows import gather_rows
from ..torch._tensors import map_leaves
from ._batches import Batches
from ._overriding import overriding
from ._training import Base


class _Pass:
    """One pass over a set, as the DataLoader of the trainer's `evaluation_loop`."""

    remainder = 0

    def __init__(self, batches: Batches, accelerator: Any) -> None:
        self._batches = batches
        self._accelerator = accelerator
        self._is_replica = as_group(None).rank % batches.loader._options["replicas"] > 0
        self._labels: list[list[tuple[str, str]]] = []  # For each step, the key and the shard of this rank's rows.
        self._order: tuple[list[int], list[str]] | None = None
        self.loss = self.weight = 0.0

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[Any]:
        self._batches.set_epoch(0)  # Every evaluation gets the same crops.
        for inputs in self._batches.with_look_ahead():
            batch = self._batches.step and self._batches.step.batch
            assert batch
            self._labels.append(list(zip(batch["__key__"], batch["__url__"], strict=True))[: self.rows])
            yield inputs

    @property
    def rows(self) -> int:
        """This step's real rows. Of the processes that share one model, only the first counts them."""
        return self._batches.step.samples if self._batches.step and not self._is_replica else 0

    @property
    def end_of_dataloader(self) -> bool:
        return self._batches.is_last

    def gather(self, data: Any) -> Any:
        mask = torch.arange(max(self.rows, 1)) < self.rows
        return gather_rows(data, self._accelerator.gather, mask, self._batches.size)

    def order(self) -> tuple[list[int], list[str]]:
        """The gathered rows in the order of one process, and their keys. All ranks must call it, after the loop."""
        if self._order is None:
            ranks = gather_object([self._labels])
            steps = zip(*ranks, strict=True)
            rows = [(rank, key, url) for step in steps for rank, labels in enumerate(step) for key, url in labels]
            places = self._places_of_shards() if len(ranks) > 1 else {}
            order = sorted(range(len(rows)), key=lambda row: (places.get(rows[row][2], 0), rows[row][0]))
            self._order = order, [rows[row][1] for row in order]
        return self._order

    def _places_of_shards(self) -> dict[str, int]:
        start = self._batches.loader.pipeline
        while start._before:
            start = start._before
        if "shards" not in start._arguments:
            return {}
        shards = Loader(
            shard_list(start._arguments["shards"]), rank=0, world_size=1, io=self._batches.loader._options["io"]
        )
        return {redacted(shard.url): place for place, shard in enumerate(shards)}

    def in_order(self, gathered: Any) -> Any:
        order, _ = self.order()
        return map_leaves(
            gathered, lambda rows: rows[order] if isinstance(rows, np.ndarray) and len(rows) == len(order) else rows
        )


class Evaluation(Base):  # type: ignore[misc]
    """The part of `TrainerMixin` that evaluates and predicts."""

    evaluated_keys: list[str]
    """The keys of the samples in the last `evaluate` or `predict`, one for each row of the predictions."""

    def evaluation_loop(self, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        if not isinstance(dataloader, Batches):
            return super().evaluation_loop(dataloader, *arguments, **options)
        one_pass = _Pass(dataloader, self.accelerator)
        with self._evaluating(one_pass):
            output = super().evaluation_loop(one_pass, *arguments, **options)
        sums = sum_metrics({"loss": one_pass.loss, "weight": one_pass.weight})
        prefix = options.get("metric_key_prefix", arguments[3] if len(arguments) > 3 else "eval")
        if sums["weight"] > 0:
            output.metrics[f"{prefix}_loss"] = sums["loss"] / sums["weight"]
        order, self.evaluated_keys = one_pass.order()
        if not self.args.eval_do_concat_batches:  # The predictions are then a list of steps, which keeps its order.
            self.evaluated_keys = [key for _, key in sorted(zip(order, self.evaluated_keys, strict=True))]
        return output._replace(
            predictions=one_pass.in_order(output.predictions),
            label_ids=one_pass.in_order(output.label_ids),
            num_samples=len(order),
        )

    @contextlib.contextmanager
    def _evaluating(self, one_pass: _Pass) -> Iterator[None]:
        predict, compute_metrics = self.prediction_step, self.compute_metrics

        def predict_and_add_loss(model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
            weight = self._count_labels(inputs)
            loss, logits, labels = predict(model, inputs, *arguments, **options)
            weight = one_pass.rows if weight is None else weight * (one_pass.rows > 0)
            if loss is not None and weight > 0:
                one_pass.loss += float(loss) * weight
                one_pass.weight += weight
            return loss, logits, labels

        def compute_in_order(gathered: Any) -> Any:
            parts = {name: getattr(gathered, name) for name in ("predictions", "label_ids", "inputs", "losses")}
            return compute_metrics(transformers.EvalPrediction(**one_pass.in_order(parts)))

        wants_order = compute_metrics and not self.args.batch_eval_metrics
        self.accelerator.gradient_state._add_dataloader(one_pass)
        try:
            with (
                overriding(self.args, average_tokens_across_devices=False),  # Each loss is then its own batch's mean.
                overriding(
                    self,
                    prediction_step=predict_and_add_loss,
                    gather_function=one_pass.gather,
                    compute_metrics=compute_in_order if wants_order else compute_metrics,
                ),
            ):
                yield
        finally:
            self.accelerator.gradient_state._remove_dataloader(one_pass)

    def _count_labels(self, inputs: Any) -> float | None:
        """The number of labels over which the batch's loss is a mean, if it has classes or tokens as labels."""
        if (items := self._get_num_items_in_batch([inputs], self.args.device)) is not None:
            return float(items.sum())
        labels = inputs.get("labels")
        if not isinstance(labels, torch.Tensor) or labels.is_floating_point():
            return None
        return float(labels.ne(-100).sum())
