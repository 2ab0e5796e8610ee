"""Reads Parquet, CSV and JSON Lines files piece by piece. This is the only module that needs pyarrow."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute
import pyarrow.csv
import pyarrow.dataset
import pyarrow.json
import pyarrow.parquet

from . import _core
from ._errors import DataError, NotFoundError, UsageError
from ._loader import Loader
from ._sources import dataset

PIECE_BYTES = 16 << 20
_COMPRESSIONS = {"gz": "gzip", "zst": "zstd", "bz2": "bz2"}


class Rows:
    """One file, or one table in memory."""

    names: list[str]

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        """Those columns. A CSV file gives texts, but numbers or booleans for the `typed` columns that hold such."""
        raise NotImplementedError


class InMemory(Rows):
    def __init__(self, table: pa.Table) -> None:
        self._table = table
        self.names = table.column_names

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        yield self._table.select(columns)


class Spooled(Rows):
    """A stream that may be readable only once, and is therefore kept in a temporary file."""

    def __init__(self, stream: Any) -> None:
        reader = pa.RecordBatchReader.from_stream(stream)
        self.names = reader.schema.names
        self._file = tempfile.NamedTemporaryFile(prefix="libwds-table-")  # noqa: SIM115
        with pa.ipc.new_stream(self._file.name, reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        for batch in pa.ipc.open_stream(pa.OSFile(self._file.name)):
            yield pa.table(batch.select(columns))

    def __reduce__(self) -> tuple[Any, ...]:
        return InMemory, (pa.ipc.open_stream(pa.OSFile(self._file.name)).read_all(),)


class OfShards(Rows):
    """The decoded fields of some shards, such as those that a job has written, beside the column "key"."""

    def __init__(self, shards: Any) -> None:
        self._samples = dataset(shards)

    @property
    def names(self) -> list[str]:  # type: ignore[override]
        with Loader(self._samples, rank=0, world_size=1) as loader:
            return ["key", *(name for name in next(iter(loader), {}) if not name.startswith("__"))]

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        fields = [column for column in columns if column != "key"]
        samples = self._samples.fields(fields).decode() if fields else self._samples
        for rows in Loader(samples.listed(4096), rank=0, world_size=1):
            cells = {name: [row["__key__" if name == "key" else name] for row in rows] for name in columns}
            yield pa.table(
                {
                    name: [cell[()] if getattr(cell, "ndim", 1) == 0 else cell for cell in own]
                    for name, own in cells.items()
                }
            )


class Parquet(Rows):
    def __init__(self, start: Callable[[], Any]) -> None:
        self._file = pa.parquet.ParquetFile(start(), buffer_size=1 << 20, pre_buffer=False)
        self.names = self._file.schema_arrow.names

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        if self._file.metadata.num_rows == 0:
            return
        group = self._file.metadata.row_group(0)
        rows = min(max(PIECE_BYTES * group.num_rows // max(group.total_byte_size, 1), 64), 1 << 17)
        for batch in self._file.iter_batches(rows, columns=columns, use_threads=False):
            yield pa.table(batch)


class Csv(Rows):
    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start
        header = start().read(1 << 16).strip().splitlines()[:1]
        delimiter = max(",\t;", key=lambda letter: b"".join(header).count(letter.encode()))
        self._parsing = pa.csv.ParseOptions(
            delimiter=delimiter,
            newlines_in_values=True,
            invalid_row_handler=lambda row: "error" if row.text.strip() else "skip",
        )
        self._stored_names = {name.strip(): name for name in self._open(None).schema.names}
        self.names = list(self._stored_names)

    def _open(self, converting: pa.csv.ConvertOptions | None) -> pa.RecordBatchReader:
        return pa.csv.open_csv(self._start(), pa.csv.ReadOptions(use_threads=False), self._parsing, converting)

    def _texts(self, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """As texts, keys keep their leading zeros."""
        stored = [self._stored_names[column] for column in columns]
        converting = pa.csv.ConvertOptions(
            include_columns=stored,
            column_types=dict.fromkeys(stored, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        )
        return (pa.record_batch(batch.columns, names=columns) for batch in self._open(converting))

    def _types(self, columns: Sequence[str]) -> dict[str, pa.DataType]:
        """pyarrow would go by the first rows alone, and fail at a later 0.5 in a column that began with 0 and 1."""
        types = {column: [pa.int64(), pa.float64(), pa.bool_(), pa.string()] for column in columns}
        for batch in self._texts(columns) if columns else ():
            for column, possible in types.items():
                possible[:] = [type for type in possible if _can_cast(batch[column], type)]
        return {column: possible[0] for column, possible in types.items()}

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        types = self._types(typed)
        for batch in self._texts(columns):
            yield pa.table({column: _cast(batch[column], types.get(column, pa.string())) for column in columns})


def _cast(texts: pa.Array, type: pa.DataType) -> pa.Array:
    return texts if type == pa.string() else pa.compute.utf8_trim_whitespace(texts).cast(type)


def _can_cast(texts: pa.Array, type: pa.DataType) -> bool:
    # An id such as 007, or of 20 digits, would lose some as a number.
    lossy = {pa.int64(): r"^\s*0\d+\s*$", pa.float64(): r"^\s*(0\d+|-?\d{19,})\s*$"}.get(type)
    if lossy and pa.compute.any(pa.compute.match_substring_regex(texts, lossy)).as_py():
        return False
    try:
        _cast(texts.slice(0, 100), type)  # A cast goes on past a failure, which is slow.
        _cast(texts, type)
    except pa.ArrowInvalid:
        return False
    return True


class JsonLines(Rows):
    def __init__(self, start: Callable[[], Any]) -> None:
        self._start = start
        self.names = next(self._tables(), pa.table({})).column_names

    def _tables(self) -> Iterator[pa.Table]:
        file = io.BufferedReader(self._start(), 1 << 20)
        while text := b"".join(file.readlines(PIECE_BYTES // 2)).removeprefix(b"\xef\xbb\xbf"):
            if not text.strip():
                continue
            reading = pa.json.ReadOptions(use_threads=False, block_size=len(text) + 1)
            table = pa.json.read_json(io.BytesIO(text), reading)
            if dates := [(field.name, pa.string()) for field in table.schema if pa.types.is_timestamp(field.type)]:
                table = pa.json.read_json(io.BytesIO(text), reading, pa.json.ParseOptions(pa.schema(dates)))
            yield table

    def pieces(self, columns: list[str], typed: Sequence[str] = ()) -> Iterator[pa.Table]:
        for table in self._tables():
            yield pa.table(
                {name: table[name] if name in table.column_names else pa.nulls(len(table)) for name in columns}
            )


class _RemoteFile(io.RawIOBase):
    def __init__(self, storage: _core.TableStorage, url: str) -> None:
        self._storage, self._url, self._offset = storage, url, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence == io.SEEK_END:
            if (size := self._storage.read(self._url, 0, 1)[1]) is None:
                raise DataError(f"{_core.redacted(self._url)}: the server does not give its size; download it first")
            offset += size
        self._offset = offset + (self._offset if whence == io.SEEK_CUR else 0)
        return self._offset

    def tell(self) -> int:
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._storage.read(self._url, self._offset, len(buffer))[0]
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def open_file(url: str, storage: _core.TableStorage) -> Rows:
    name, _, ending = _core.redacted(url).lower().rpartition(".")
    if compression := _COMPRESSIONS.get(ending):
        ending = name.rpartition(".")[2]

    def start() -> Any:
        path = _core.local_path(_core.rewritten(url))
        return pa.input_stream(pa.OSFile(path) if path else _RemoteFile(storage, url), compression=compression)

    if ending in ("parquet", "pq"):
        return Parquet(start)
    if ending in ("csv", "tsv"):
        return Csv(start)
    if ending in ("jsonl", "ndjson", "json"):
        return JsonLines(start)
    raise UsageError(f"{_core.redacted(url)}: a table is known by its ending; use .parquet, .csv, .tsv or .jsonl")


@contextlib.contextmanager
def naming(url: str) -> Iterator[None]:
    """Gives pyarrow's errors the file's name and a way on."""
    try:
        yield
    except FileNotFoundError:
        raise NotFoundError(f"{_core.redacted(url)}: there is no such table; check the path, or the ending") from None
    except (pa.ArrowException, UnicodeDecodeError) as error:
        cause = ascii(str(error)[:300])
        raise DataError(
            f"{_core.redacted(url)}: the table cannot be read: {cause}; check it; a text must be UTF-8, "
            "and JSON must have one object on each line"
        ) from None


def verdicts(rows: Rows, key: str, label: str, condition: Any, name: str) -> Iterator[pa.Table]:
    """The keys beside the column `label`, which says whether each row meets the condition.

    That column is missing if the condition names one that the table lacks, so that an earlier table is tried.
    """
    # An expression does not say which columns it needs, but their names are in its text, unless they are escaped.
    text = None if callable(condition) else str(condition)
    needed = [own for own in rows.names if own != key and (text is None or own in text or repr(own)[1:-1] != own)]
    piece = None
    for stored in rows.pieces([key, *needed], needed):
        piece = _without_views(stored)
        try:
            keeps = _evaluated(condition, piece)
        except (pa.ArrowException, KeyError) as error:
            if "No match for FieldRef" in str(error) or "does not exist in" in str(error):
                yield piece.select([key])
                return
            types = ", ".join(f"{field.name}: {field.type}" for field in piece.schema)
            raise UsageError(
                f"{name}: where() cannot work out {label}: {error}; check the columns' types, which are {types}"
            ) from error
        if keeps is None:
            raise UsageError(
                f"{name}: in where(), {label} must give one boolean for each row; compare a column with something"
            )
        yield pa.table({key: piece[key], label: keeps})
    if piece is not None and text is not None:
        nulls = pa.table([pa.nulls(1, field.type) for field in piece.schema], names=piece.column_names)
        yield pa.table({key: [_core.key_of_missing_rows], label: _evaluated(condition, nulls)})


def _without_views(table: pa.Table) -> pa.Table:
    """Polars exports texts as views, which few of pyarrow's functions take."""
    plain = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}
    columns = []
    for column in table.columns:
        if pa.types.is_dictionary(column.type) and (values := plain.get(str(column.type.value_type))):
            column = pa.chunked_array(
                [chunk.dictionary.cast(values).take(chunk.indices) for chunk in column.chunks], values
            )
        columns.append(column.cast(plain[str(column.type)]) if str(column.type) in plain else column)
    return pa.table(columns, names=table.column_names)


def _evaluated(condition: Any, table: pa.Table) -> Any:
    """One boolean for each row, or None if the condition gives anything else."""
    if callable(condition):
        keeps = condition(table)
    else:
        keeps = pa.dataset.dataset(table).to_table({"keeps": condition}, use_threads=False)["keeps"]
    if not hasattr(keeps, "__len__") or len(keeps) != len(table):
        return None
    keeps = keeps if isinstance(keeps, pa.Array | pa.ChunkedArray) else pa.array(keeps)
    return keeps if keeps.type in (pa.bool_(), pa.null()) else None
