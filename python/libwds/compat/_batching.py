"""The stages that make batches and take them apart."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from .pytorch import TorchTensor
from .utils import require


def combine_values(b: Sequence[Any], combine_tensors: bool = True, combine_scalars: bool = True) -> Any:
    """One column of a batch. Its first value decides: numbers, arrays and tensors are stacked, and the rest listed."""
    first = b[0]
    if isinstance(first, int | float) and combine_scalars:
        return np.array(b)
    if not isinstance(first, np.ndarray | TorchTensor) or not combine_tensors:
        return list(b)
    shapes = {tuple(value.shape) for value in b}
    require(len(shapes) == 1, f"a batch cannot stack the shapes {sorted(shapes)}; crop or pad them to one")
    if isinstance(first, np.ndarray):
        return np.array(b)
    import torch

    return torch.stack(list(b))


def default_collation_fn(samples: Sequence[Any], combine_tensors: bool = True, combine_scalars: bool = True) -> Any:
    """Turns a list of dicts into a dict of columns, and a list of tuples into a tuple of columns."""
    rows = [sample if isinstance(sample, dict) else dict(enumerate(sample)) for sample in samples]
    for row in rows:
        if row.keys() != rows[0].keys():
            raise AssertionError(f"one batch has the fields {list(rows[0])} and {list(row)}; keep the same ones")
    columns = {name: combine_values([row[name] for row in rows], combine_tensors, combine_scalars) for name in rows[0]}
    return tuple(columns.values()) if isinstance(samples[0], list | tuple) else columns


def _batched(
    data: Iterable[Any],
    batchsize: int = 20,
    collation_fn: Callable[[list[Any]], Any] | None = default_collation_fn,
    partial: bool = True,
) -> Iterator[Any]:
    """Collates `batchsize` items at a time. Without `partial`, a short last batch is dropped."""
    collate = collation_fn or list
    rows: list[Any] = []
    # A batch waits for the item after it, as in webdataset, so that random transforms make the same draws.
    for item in data:
        if len(rows) >= batchsize:
            yield collate(rows)
            rows = []
        rows.append(item)
    if rows and (partial or len(rows) == batchsize):
        yield collate(rows)


def _unbatched(data: Iterable[Any]) -> Iterator[Any]:
    """Gives each row of each batch."""
    for batch in data:
        if isinstance(batch, dict):
            lengths = sorted({len(column) for column in batch.values()})
            require(len(lengths) == 1, f"the batch's columns have the lengths {lengths}; they must have one")
            yield from ({name: column[row] for name, column in batch.items()} for row in range(lengths[0]))
        elif isinstance(batch, list | tuple):
            yield from (tuple(column[row] for column in batch) for row in range(len(batch[0])))
        else:
            raise ValueError(f"unbatched takes tuples or dicts of columns, not a {type(batch).__name__}")


def _unlisted(data: Iterable[Any]) -> Iterator[Any]:
    """Gives each item of each list."""
    for items in data:
        require(isinstance(items, list), f"unlisted takes lists, not a {type(items).__name__}; try unbatched")
        yield from items
