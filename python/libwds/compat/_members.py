"""Reads the files in a tar through the engine, from whatever stream a stage has opened."""

import contextlib
import io
import os
import tarfile
from collections.abc import Iterator
from types import SimpleNamespace
from typing import IO, Any

from .. import _core
from .._errors import DataError
from .._native import Binder
from .._options import IoOptions
from ._opt_ins import is_on
from .gopen import EngineSource

Member = dict[str, Any]


class ReadError(tarfile.ReadError, DataError):
    """A shard is damaged or cut short. Programs written for webdataset know this as tarfile's exception."""


class MemberChunks:
    """The files of a tar, a list at a time. Each is a dict with "fname", "data" and the `labels`.

    `url` names the tar in messages. With `by_path`, the engine may open a local file anew, which is faster.
    """

    def __init__(self, stream: IO[bytes], url: str, labels: Member | None = None, *, by_path: bool = True) -> None:
        self._stream = stream
        self._url = url
        self._labels = labels or {}
        self._by_path = by_path
        self.damaged_member = ""
        """After a failure, the name of the file that could not be read, if its header was whole."""

    def __iter__(self) -> Iterator[list[Member]]:
        url, options = self._source()
        bind = Binder()
        lenient = is_on("WDS_ALLOW_MISSING_END_MARKER")
        reader = _core.MemberReader(bind({"url": url, "io": options, "allow_missing_end_marker": lenient}))
        try:
            while chunk := reader.take(self._labels):
                yield chunk
        except DataError as error:
            message = str(error).replace("allow a missing end marker", "call libwds.compat.allow_missing_end_marker()")
            raise ReadError(message.removeprefix("stream://")) from None
        finally:
            self.damaged_member = reader.damaged_member()
            del reader  # A traceback would otherwise keep its connection or its command alive.

    def _source(self) -> tuple[str, IoOptions]:
        raw = getattr(self._stream, "raw", None)
        if isinstance(raw, EngineSource) and raw.source is None:
            return raw.url, raw.options
        if self._by_path and (path := _path_of(self._stream)):
            return path, IoOptions()
        # The stream is the caller's, so the engine gets a view that it cannot close.
        views: list[Any] = [SimpleNamespace(read=self._stream.read, close=lambda: None)]

        def open_once(url: str) -> Any:
            if not views:
                raise DataError(
                    "a stream cannot follow a hard link; pass a path, or pack with 'tar --hard-dereference'"
                )
            return views.pop()

        return "stream://" + _core.redacted(self._url), IoOptions(schemes={"stream": open_once})


def _path_of(stream: IO[bytes]) -> str | None:
    """The path of an ordinary file that stands at its start."""
    if isinstance(stream, io.BufferedReader) and type(stream.raw) is io.FileIO and not isinstance(stream.name, int):
        path = os.fsdecode(stream.name)
        with contextlib.suppress(OSError):
            is_same = stream.tell() == 0 and os.path.samestat(os.fstat(stream.fileno()), os.stat(path))
            if is_same and path != "-" and _core.local_path(_core.rewritten(path)) == path:
                return path
    return None
