"""Indexes, and random access through them."""

import operator
import os
import pathlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from . import _core
from ._functions import Function
from ._native import Binder
from ._options import IoOptions, Path
from ._shards import AnyShards, Shards


@dataclass(frozen=True)
class WrittenIndex:
    """An index that `write_index` wrote, and how much was scanned for it."""

    path: pathlib.Path
    shards: int
    samples: int


def write_index(
    shards: AnyShards,
    output: Path | None = None,
    *,
    threads: int = 0,
    allow_missing_end_marker: bool = False,
    on_progress: Callable[[int, int], object] | None = None,
    io: IoOptions | None = None,
) -> list[WrittenIndex]:
    """Scans shards, and records their counts and offsets. A damaged shard is an error, and changes no index.

    By default the index goes beside the shards, where readers find it: "train-0007.tar" has "train.index.json".
    Remote shards need an `output`. `on_progress(done, total)` is called after each shard.
    """
    arguments = locals() | {"shards": Shards(shards), "io": io or IoOptions()}
    bind = Binder()
    return [WrittenIndex(pathlib.Path(path), *counts) for path, *counts in _core.write_index(bind(arguments))]


class IndexedDataset:
    """Undecoded samples by number or by key. It serves as a map-style torch dataset too.

    Local shards are scanned if they have no index, and remote ones need one. A read from a compressed shard unpacks
    all that comes before the sample. Up to `open_shards` shards stay open between reads. The other options are those
    of `Pipeline.read_samples`.
    """

    def __init__(
        self,
        shards: AnyShards,
        *,
        fields: Sequence[str] | None = None,
        rename: Callable[[str], str | None] | None = None,
        allow_missing_end_marker: bool = False,
        open_shards: int = 64,
        io: IoOptions | None = None,
    ) -> None:
        self._arguments = {
            "shards": Shards(shards),
            "fields": fields,
            "rename": None if rename is None else Function(rename, "plain"),
            "allow_missing_end_marker": allow_missing_end_marker,
            "open_shards": open_shards,
            "io": io or IoOptions(),
        }
        self._binder = Binder()
        self._by_process: dict[int, _core.IndexedDataset] = {}
        self._native()

    def _native(self) -> _core.IndexedDataset:
        # A forked child must neither use nor close the parent's connections.
        process = os.getpid()
        if process not in self._by_process:
            self._by_process.setdefault(process, _core.IndexedDataset(self._binder(self._arguments)))
        return self._by_process[process]

    def _bind(self, bind: Binder) -> _core.IndexedDataset:
        return self._native()

    def __len__(self) -> int:
        return self._native().size()

    def __getitem__(self, index: int) -> dict[str, Any]:
        """The sample at that place in stored order. Negative numbers count from the end."""
        index, size = operator.index(index), len(self)
        if not -size <= index < size:
            raise IndexError(f"there is no sample {index} among {size}")
        return self._native().at(index % size)

    def find(self, key: str) -> dict[str, Any] | None:
        """The first sample with that key, or None. The first call loads a table of 16 bytes for each sample."""
        return self._native().find(key)

    def __getstate__(self) -> dict[str, Any]:
        return {"_arguments": self._arguments, "_binder": Binder(), "_by_process": {}}

    def __repr__(self) -> str:
        return f"IndexedDataset({self._arguments['shards']!r})"
