"""The tables and lists of keys that views are made from."""

import functools
import importlib.util
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _core
from ._errors import DataError, NotFoundError, UsageError

Piece = dict[str, Any]
Conditions = Mapping[str, Any]

_KEYS_AT_ONCE = 1 << 16


@dataclass(frozen=True, repr=False)
class Beside:
    """The tables beside the shards, as `beside` names them."""

    ending: str

    def __repr__(self) -> str:
        return f"beside({self.ending!r})"


def beside(ending: str) -> Beside:
    """For `Shards.with_table`: each shard has its own table. With ".parquet", that of 00000.tar is 00000.parquet."""
    if not isinstance(ending, str) or "/" in ending or "*" in ending or not ending:
        raise UsageError(f'beside() takes what replaces ".tar" in a shard\'s name, such as ".parquet", not {ending!r}')
    return Beside(ending if ending[0] in "._-" else f".{ending}")


def _files() -> Any:
    try:
        return importlib.import_module("._table_files", __package__)
    except ImportError as error:
        raise UsageError(f"this needs pyarrow ({error}); install it, as with 'pip install pyarrow'") from None


class Table:
    """Files, or any object that exports an Arrow stream."""

    def __init__(self, given: Any, *, is_shards: bool = False) -> None:
        self._specs: list[str] = []
        self._beside = given.ending if isinstance(given, Beside) else ""
        self._rows: Any = None
        self._exporter: Any = None  # Only where there is no pyarrow.
        self._text = repr(given) if self._beside else f"<{type(given).__name__}>"
        if is_shards:
            self._rows, self._text = _files().OfShards(given), repr(given)
            return
        several = isinstance(given, list | tuple) and given and all(isinstance(one, str | os.PathLike) for one in given)
        if several or isinstance(given, str | os.PathLike):
            self._specs = [os.fsdecode(spec) for spec in (given if several else [given])]
            self._text = repr(_core.redacted(self._specs[0])) + (" and others" if len(self._specs) > 1 else "")
        elif not isinstance(given, Mapping | Beside) and not hasattr(given, "__arrow_c_stream__"):
            raise TypeError(
                "a table is a file, a pattern of files, wds.beside(ending), a dict of columns, or an Arrow, pandas or "
                f"Polars table, not {type(given).__name__}"
            )
        if self._specs or self._beside:
            _files()
        elif not isinstance(given, Mapping) and importlib.util.find_spec("pyarrow") is None:
            self._exporter = given
        else:
            files = _files()
            self._rows = files.InMemory(files.pa.table(given)) if hasattr(given, "__len__") else files.Spooled(given)

    @staticmethod
    def field(name: str) -> Any:
        """The expression for a column."""
        return _files().pa.dataset.field(name)

    def __repr__(self) -> str:
        return self._text

    def native(self, conditions: Conditions) -> dict[str, Any]:
        name = _core.redacted(self._specs[0]) if self._specs else f"the table {self._text}"
        name = f"the {self._beside} files beside the shards" if self._beside else name
        return {"name": name, "beside": self._beside, "read": functools.partial(self._read, name, conditions)}

    def _read(
        self, name: str, conditions: Conditions, columns: list[str], file: str, storage: _core.TableStorage
    ) -> Iterator[Piece]:
        if self._exporter is not None and columns[-1] not in conditions:
            yield _piece(self._exporter)
            return
        files = _files()
        if self._rows is not None:
            yield from self._pieces(self._rows, name, conditions, columns)
        for url in [file] if file else [url for spec in self._specs for url in storage.expand(_as_pattern(spec))]:
            with files.naming(url):
                yield from self._pieces(files.open_file(url, storage), _core.redacted(url), conditions, columns)

    @staticmethod
    def _pieces(rows: Any, name: str, conditions: Conditions, columns: list[str]) -> Iterator[Piece]:
        files, key, last, names = _files(), columns[0], columns[-1], rows.names
        present = [column for column in dict.fromkeys(columns) if column in names]
        if last in conditions and key in present:
            pieces = files.verdicts(rows, key, last, conditions[last], name)
        elif len(present) == len(set(columns)):
            pieces = rows.pieces(present)
        else:  # The engine says what is missing, or tries an earlier table.
            pieces = [files.pa.table(dict.fromkeys(present, files.pa.nulls(0)))]
        for piece in pieces:
            yield _piece(piece) | {"file": name, "columns": names}


def _as_pattern(spec: str) -> str:
    """A folder stands for the Parquet files in it."""
    return spec.removesuffix("/") + "/*.parquet" if spec.endswith("/") or os.path.isdir(spec) else spec


def _piece(exporter: Any) -> Piece:
    return {"stream": exporter.__arrow_c_stream__()}


class Keys:
    """A list, an array or a column of keys, a file of them, or a dict from keys to weights."""

    def __init__(self, given: Any, *, weighted: bool = False) -> None:
        self._path = os.fsdecode(given) if isinstance(given, str | os.PathLike) else None
        self._keys: Any = None
        if self._path is not None:
            if not os.path.exists(self._path) and not _core.scheme_of(self._path):
                raise NotFoundError(f"{self._path}: there is no such file of keys; for one key, pass a list")
            if self._path.lower().endswith((".parquet", ".csv", ".tsv", ".jsonl", ".json")):
                raise UsageError(
                    f"{_core.redacted(self._path)} is no plain list; load it and pass the keys, or use with_table()"
                )
            if self._path.lower().endswith(".npy"):
                try:
                    self._keys = np.load(self._path, mmap_mode="r")
                except ValueError as error:
                    raise DataError(
                        f"{self._path}: {error}; save the keys as texts, with np.save(path, keys.astype(str))"
                    ) from None
        elif weighted:
            self._keys = [
                cell for key, weight in given.items() for cell in (key, weight if weight is None else float(weight))
            ]
        elif hasattr(given, "__arrow_c_array__") and not hasattr(given, "__arrow_c_stream__"):
            self._keys = _files().pa.chunked_array([given])
        elif (pandas := sys.modules.get("pandas")) and isinstance(given, pandas.Series | pandas.Index):
            self._keys = given.to_numpy(dtype=bool if given.dtype == bool else object, copy=True)
        else:
            is_column = hasattr(given, "__arrow_c_stream__")
            self._keys = given if is_column else given.copy() if isinstance(given, np.ndarray) else list(given)
        if isinstance(self._keys, np.ndarray) and self._keys.dtype == bool:
            raise UsageError("the keys are a mask of booleans; pass the keys that it chooses, as in table.key[mask]")
        if isinstance(self._keys, np.ndarray) and self._keys.ndim != 1:
            raise UsageError(f"the keys are an array of shape {self._keys.shape}; pass one with one dimension")

    @property
    def are_uids(self) -> bool:
        """Whether it is a DataComp subset, which holds each uid as two 64-bit numbers."""
        return isinstance(self._keys, np.ndarray) and self._keys.dtype == np.dtype("u8,u8")

    def __repr__(self) -> str:
        return "<keys>" if self._path is None else repr(_core.redacted(self._path))

    def native(self, conditions: Conditions) -> dict[str, Any]:
        if self._keys is None:
            return {"key_file": self._path}
        read: Callable[..., Iterator[Piece]] = self._read
        return {"name": self._path or "the list of keys", "beside": "", "read": read}

    def _read(self, *request: object) -> Iterator[Piece]:
        if hasattr(self._keys, "__arrow_c_stream__"):
            yield _piece(self._keys)
            return
        for start in range(0, len(self._keys), _KEYS_AT_ONCE):
            keys = self._keys[start : start + _KEYS_AT_ONCE]
            keys = keys.tolist() if isinstance(keys, np.ndarray) else keys
            yield {"cells": [f"{high:016x}{low:016x}" for high, low in keys] if self.are_uids else keys}
