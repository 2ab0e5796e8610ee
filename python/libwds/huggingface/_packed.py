"""Makes a model's inputs of packed rows."""

from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import torch

from .._errors import UsageError

Row = Mapping[str, Any]


def inputs_of_cut_rows(collate: Callable[[list[Any]], Any], rows: list[Row]) -> Any:
    """For rows of `packed`. A collator makes labels of all tokens, also of those that only fill the last row."""
    inputs = collate([_without(row, "input_ids.offsets") for row in rows])
    is_filling = torch.stack([row["input_ids.segment"] for row in rows]) == 0
    if _has(inputs, "labels", is_filling.shape):
        inputs["labels"] = inputs["labels"].masked_fill(is_filling, -100)
    return inputs


def inputs_of_whole_samples(collate: Callable[[list[Any]], Any], rows: list[Row]) -> Any:
    """Gives rows of `packed_samples` the loss of their samples one by one.

    A model finds the samples by their positions, but only if it has no attention mask and no cache. It shifts the
    labels, so each sample's first would be predicted from the sample before it.
    """
    if isinstance(rows[0].get("labels"), list):
        raise UsageError(
            'the labels are not packed; give packed_samples aligned=[wds.AlignedField("labels", fill=-100)]'
        )
    # A tokenizer's mask is all ones.
    rows = [_without(row, "attention_mask") if isinstance(row.get("attention_mask"), list) else row for row in rows]
    try:
        inputs = collate(rows)
    except (ValueError, RuntimeError, TypeError) as error:
        if not (ragged := [name for name in rows[0] if isinstance(rows[0][name], list) or name.endswith(".offsets")]):
            raise
        raise UsageError(
            f"the collator has failed on packed rows, whose fields {ragged} differ in length; give the trainer a "
            "data_collator that joins those that the model needs"
        ) from error
    shape = (len(rows), *rows[0]["input_ids"].shape)
    if not _has(inputs, "input_ids", shape):
        return inputs
    name = next((name for name in rows[0] if name == "position_ids" or name.endswith(".position")), None)
    if name is None:
        if "position_ids" in inputs or getattr(inputs.get("attention_mask"), "ndim", 0) == 4:
            return inputs
        raise UsageError(
            'the packed rows have lost their positions, so their samples would see each other; keep "<field>.position"'
        )
    positions = torch.stack([row[name] for row in rows])
    inputs.setdefault("position_ids", positions)
    inputs.setdefault("use_cache", False)
    if _has(inputs, "attention_mask", shape):
        del inputs["attention_mask"]
    if _has(inputs, "labels", positions.shape):
        inputs["labels"] = inputs["labels"].masked_fill(positions == 0, -100)
    return inputs


def _without(row: Row, field: str) -> Row:
    return {name: value for name, value in row.items() if name != field}


def _has(inputs: Any, name: str, shape: tuple[int, ...]) -> bool:
    return (
        isinstance(inputs, MutableMapping) and isinstance(own := inputs.get(name), torch.Tensor) and own.shape == shape
    )
