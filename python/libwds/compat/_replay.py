"""The stages that keep one whole pass, and then replay it."""

import os
import pickle
from collections.abc import Iterable, Iterator
from typing import Any

from .._options import Path
from ._opt_ins import require_pickle
from .utils import PipelineStage

_COMPLETE = b"_"  # The entry that marks a whole pass. Databases that webdataset wrote have the same.


class Cached(PipelineStage):
    """Keeps the items in memory."""

    def __init__(self) -> None:
        self.cached: list[Any] | None = None

    def run(self, source: Iterable[Any]) -> Iterator[Any]:
        """Reads the source, unless an earlier pass has reached its end."""
        if self.cached is not None:
            yield from self.cached
            return
        seen = []
        for item in source:
            seen.append(item)
            yield item
        self.cached = seen


class LMDBCached(PipelineStage):
    """Keeps the items in an LMDB database, and replays them in the order of their keys. It needs the package lmdb."""

    def __init__(self, fname: Path, map_size: float = 1e12, pickler: Any = pickle, chunksize: int = 500) -> None:
        import lmdb

        if pickler is pickle:
            require_pickle("an LMDB cache")
        self.db = lmdb.open(os.fspath(fname), map_size=int(map_size), mode=0o700)
        self.pickler = pickler
        self.chunksize = chunksize

    def is_complete(self) -> bool:
        """Whether the database holds a whole pass."""
        with self.db.begin() as transaction:
            return transaction.get(_COMPLETE) is not None

    def run(self, source: Iterable[Any]) -> Iterator[Any]:
        """Reads the source, unless the database holds a whole pass."""
        if self.is_complete():
            with self.db.begin() as transaction:
                yield from (self.pickler.loads(data) for key, data in transaction.cursor() if key != _COMPLETE)
            return
        used = {_COMPLETE}
        entries = []
        for index, item in enumerate(source):
            key = os.fsencode(isinstance(item, dict) and item.get("__key__") or str(index))
            if key in used:  # Two shards may have the same key, and neither sample may replace the other.
                key += b"\0%d" % index
            used.add(key)
            entries.append((key, self.pickler.dumps(item)))
            if len(entries) >= self.chunksize:
                self._store(entries)
            yield item
        self._store([*entries, (_COMPLETE, b"1")])

    def add_samples(self, samples: Iterable[tuple[str, Any]]) -> None:
        """Stores pairs of a key and an item."""
        self._store([(os.fsencode(key), self.pickler.dumps(item)) for key, item in samples])

    def _store(self, entries: list[tuple[bytes, bytes]]) -> None:
        with self.db.begin(write=True) as transaction:
            transaction.cursor().putmulti(list(entries))
        entries.clear()
