"""Reads the files in a tar through the engine, from whatever stream a stage has opened."""

import contextlib
import io
import os
import re
import tarfile
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import IO, Any

from .. import _core
from .._errors import DataError
from .._native import Binder
from .._options import IoOptions
from ._opt_ins import variable_is_true
from .gopen import EngineSource
from .handlers import Handler, goes_on, reraise_exception

Member = dict[str, Any]
SelectFiles = Callable[[str], bool] | None
RenameFiles = Callable[[str], str] | None

METADATA = r"__[^/]*__($|/)"


class ReadError(tarfile.ReadError, DataError):
    """A shard is damaged or cut short. Programs written for webdataset know this as tarfile's exception."""


class _Stop(Exception):
    """A handler has ended this tar, by returning False or by raising this exception's cause."""


def base_plus_ext(path: str) -> tuple[str, str] | tuple[None, None]:
    """Splits "d/a.seg.png" into the key "d/a" and the field "seg.png". A hidden or dotless name gives None twice."""
    base = path.rfind("/") + 1
    dot = path.find(".", base)
    return (path[:dot], path[dot + 1 :]) if dot > base else (None, None)


class TarFiles:
    """The chosen files of one tar, as dicts with "fname", "data" and the `labels`. `url` names it in messages.

    A sample's files come only once it is known to be complete. If the tar is damaged, the iteration just ends, and
    `damage` says why.
    """

    def __init__(
        self,
        stream: IO[bytes],
        url: str,
        labels: Member | None = None,
        skip_meta: str | None = METADATA,
        handler: Handler = reraise_exception,
        select: SelectFiles = None,
        rename: RenameFiles = None,
    ) -> None:
        self._stream = stream
        self._url = url
        self._labels = labels or {}
        self._is_metadata = re.compile(r"__[^/]*__$" + ("" if skip_meta is None else f"|{skip_meta}")).match
        self._handler = handler
        self._select = select
        self._rename = rename
        self._held: list[Member] = []
        self.damage: Exception | None = None

    def __iter__(self) -> Iterator[Member]:
        bind = Binder()
        lenient = variable_is_true("WDS_ALLOW_MISSING_END_MARKER")
        options = {"allow_missing_end_marker": lenient, "defer_large_files": self._select is not None}
        reader = _core.MemberReader(bind(self._source() | options))
        handlers_error = None
        try:
            while chunk := reader.take(self._labels):
                self._hold_chosen(chunk, reader)
                complete = _start_of_last_sample(self._held)
                yield from self._held[:complete]
                del self._held[:complete]
        except _Stop as stop:
            handlers_error = stop.__cause__
        except Exception as error:
            self.damage = _as_read_error(error)
            self._drop_incomplete_sample(reader.damaged_member())
        finally:
            del reader  # A traceback would otherwise keep its connection or its command alive.
        if handlers_error:
            del self._held[_start_of_last_sample(self._held) :]
        yield from self._held
        if handlers_error:
            raise handlers_error

    def _source(self) -> dict[str, Any]:
        raw = getattr(self._stream, "raw", None)
        if isinstance(raw, EngineSource) and raw.source is None:
            return {"url": raw.url, "io": raw.options, "read_ahead": True}
        if path := _path_of(self._stream):
            return {"url": path, "io": IoOptions(), "read_ahead": True}
        # The stream is the caller's, so the engine gets a view that it cannot close.
        view: Any = SimpleNamespace(read=self._stream.read, close=lambda: None)
        options = IoOptions(schemes={"stream": lambda url: view})
        return {"url": "stream://" + _core.redacted(self._url), "io": options, "read_ahead": False}

    def _hold_chosen(self, chunk: list[Member], reader: _core.MemberReader) -> None:
        for file in chunk:
            if self._is_metadata(file["fname"]) or ((self._select or self._rename) and not self._is_chosen(file)):
                continue
            if file["data"] is None:
                file["data"] = reader.read_deferred()
            if file["data"] is None:
                key, _ = base_plus_ext(file["fname"])
                if key is None:
                    continue
                cause = f"the link {file['fname']!r} is symbolic, or is a hard link in a stream, so it has no data"
                advice = "pack the shard with 'tar --dereference --hard-dereference'"
                self._ask_handler(ReadError(f"{_core.redacted(self._url)}: {cause}; {advice}"))
                file |= {"fname": f"{key}.__bad__", "data": b"1"}  # This drops its sample.
            self._held.append(file)

    def _is_chosen(self, file: Member) -> bool:
        try:
            if self._rename:
                file["fname"] = self._rename(file["fname"])
            return not self._select or self._select(file["fname"])
        except Exception as error:
            self._ask_handler(error)
            return False

    def _ask_handler(self, error: Exception) -> None:
        try:
            if goes_on(self._handler, error):
                return
        except Exception as raised:
            raise _Stop from raised
        raise _Stop

    def _drop_incomplete_sample(self, damaged_name: str) -> None:
        last = _start_of_last_sample(self._held)
        damaged_key, _ = base_plus_ext(self._rename(damaged_name) if self._rename and damaged_name else damaged_name)
        if self._held[last:] and damaged_key in (None, base_plus_ext(self._held[last]["fname"])[0]):
            del self._held[last:]


def _as_read_error(error: Exception) -> Exception:
    if not isinstance(error, DataError):
        return error
    message = str(error).replace("allow a missing end marker", "call libwds.compat.allow_missing_end_marker()")
    return ReadError(message.removeprefix("stream://"))


def _start_of_last_sample(files: list[Member]) -> int:
    start, last_key = len(files), None
    for index in reversed(range(len(files))):
        key, _ = base_plus_ext(files[index]["fname"])
        last_key = last_key or key
        if key is not None and key != last_key:
            break
        start = start if key is None else index
    return start


def _path_of(stream: IO[bytes]) -> str | None:
    """The path of an ordinary file that stands at its start. The engine reads that faster than a Python stream."""
    if isinstance(stream, io.BufferedReader) and type(stream.raw) is io.FileIO and not isinstance(stream.name, int):
        path = os.fsdecode(stream.name)
        with contextlib.suppress(OSError):
            is_same = stream.tell() == 0 and os.path.samestat(os.fstat(stream.fileno()), os.stat(path))
            if is_same and path != "-" and _core.local_path(_core.rewritten(path)) == path:
                return path
    return None
