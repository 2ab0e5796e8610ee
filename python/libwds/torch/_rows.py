"""Gathers the rows of ranks whose batches differ in size."""

from collections.abc import Callable
from typing import Any

import torch

from ._tensors import map_leaves


def gather_rows(data: Any, gather: Callable[[torch.Tensor], torch.Tensor], real_rows: torch.Tensor, size: int) -> Any:
    """Every rank's real rows of each tensor in `data`, in the order of the ranks.

    Args:
        gather: Joins the ranks' tensors, if they have one shape.
        real_rows: This rank's mask, which is false for the rows of padding.
        size: The size of a full batch. A loss is often repeated that many times, whatever the batch's own size.
    """

    def gather_one(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        own = value if value.ndim else value[None]
        if value.ndim > 0 and len(own) == len(real_rows):
            own = own[real_rows.to(own.device)]
        elif len(own) == size or not real_rows.any():
            own = own[: int(real_rows.sum())]
        counts = gather(torch.tensor([len(own)], device=own.device)).tolist()
        padded = own.new_zeros((max(*counts, 1), *own.shape[1:]))
        padded[: len(own)] = own
        return torch.cat([rows[:count] for rows, count in zip(gather(padded).chunk(len(counts)), counts, strict=True)])

    return map_leaves(data, gather_one)
