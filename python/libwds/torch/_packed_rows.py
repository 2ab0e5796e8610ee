"""Lets a DataLoader batch packed rows, whose offsets and lists differ in length."""

from collections.abc import Sequence
from typing import Any

from torch.utils.data import default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

from ._tensors import to_tensors


class _PackedRow(dict[str, Any]):
    pass


def as_collatable(item: Any) -> Any:
    """The item, marked for torch's collation if it is a packed row."""
    is_row = type(item) is dict and ("__keys__" in item or any(_is_offsets(name, item) for name in item))
    return _PackedRow(item) if is_row else item


def _is_offsets(name: object, row: dict[str, Any]) -> bool:
    return isinstance(name, str) and name.endswith(".offsets") and name.removesuffix(".offsets") in row


def _collate(rows: Sequence[_PackedRow], **_: Any) -> dict[str, Any]:
    """Gives what `Pipeline.batched` would. torch would refuse lists of unequal length, and transpose the others."""
    batch = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        first = next(row for row in rows if name in row)
        if _is_offsets(name, first):
            batch[name] = [to_tensors(row[name]) for row in rows]
        elif "__keys__" in first and isinstance(first[name], list):
            batch[name] = [to_tensors(row.get(name, [None] * len(row["__keys__"]))) for row in rows]
        else:
            batch[name] = default_collate([row[name] for row in rows])
    return batch


default_collate_fn_map[_PackedRow] = _collate
