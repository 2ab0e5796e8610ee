"""Opens paths, URLs and commands as binary files."""

import io
import os
import shlex
import subprocess
import sys
from collections.abc import Callable, Collection
from typing import IO, Any

from .. import _core
from .._errors import UsageError
from .._native import Binder
from .._options import IoOptions, Path
from . import utils
from ._left_out import left_out

# For reading and for writing, the commands that stand in where the engine has no client of its own.
_CURL = "curl --fail --silent --show-error --location"
_READERS = dict.fromkeys(["sftp", "ftps", "scp"], _CURL + " --retry 8 {}") | {"ais": "ais get {} -"}
_WRITERS = dict.fromkeys(["http", "https", "sftp", "ftps", "scp"], _CURL + " --upload-file - {}") | {
    "gs": "gsutil cp - {}",
    "ais": "ais put - {}",
}


class EngineSource(io.RawIOBase):
    """Bytes that the engine fetches. Nothing is asked for until the first read."""

    def __init__(self, url: str, options: IoOptions) -> None:
        self.url = url
        self.options = options
        self.name = _core.redacted(url)
        self.source: _core.Source | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self.source = self.source or _core.Source(self.url, Binder()(self.options))
        data = self.source.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(1 << 20), b""))

    def close(self) -> None:
        super().close()
        self.source = None


class EngineSink(io.RawIOBase):
    """A file, object or command that the engine writes. A file or an object appears only when this is closed."""

    _sink: _core.Sink | None = None

    def __init__(self, url: str) -> None:
        self.name = _core.redacted(url)
        self._process = os.getpid()
        self._written = 0
        self._sink = _core.Sink(url, Binder()(IoOptions()))

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        sink, self._sink = self._sink, None  # After a failure, `close` must not commit what is there.
        if sink is None:
            raise UsageError(f"{self.name}: it is closed, or a write to it has failed; open it again")
        sink.write(data := bytes(data))
        self._sink = sink
        self._written += len(data)
        return len(data)

    def tell(self) -> int:
        return self._written

    def discard(self) -> None:
        """Closes it, and leaves nothing under its name."""
        self._sink = None
        self.close()

    def close(self) -> None:
        sink, self._sink = self._sink, None
        super().close()
        if sink and self._process == os.getpid():
            sink.commit()


class _LocalFile(io.BufferedReader):
    """A file that closes without a `ResourceWarning` when it is dropped, since pipelines close no stream."""

    def __del__(self) -> None:
        self.close()


def _stream(url: str, mode: str, options: IoOptions | None = None) -> IO[bytes]:
    if utils.enforce_security and _core.scheme_of(url) == "pipe":
        raise UsageError(f"{_core.redacted(url)}: commands are not run under WDS_SECURE; name a URL, or unset it")
    if mode.startswith("w"):
        return io.BufferedWriter(EngineSink(url), 1 << 18)
    return io.BufferedReader(EngineSource(url, options or IoOptions()), 1 << 18)


def _through(command: str, url: str, mode: str) -> IO[bytes]:
    return _stream("pipe:" + command.format(shlex.quote(url)), mode)


def gopen_engine(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[bytes]:
    """The handler of every built-in scheme."""
    command = (_WRITERS if mode.startswith("w") else _READERS).get(_core.scheme_of(url))
    return _through(command, url, mode) if command else _stream(url, mode)


gopen_pipe = gopen_curl = gopen_gsutil = gopen_hf = gopen_engine


def gopen_ais(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[bytes]:
    """Reads or writes through the command `ais`, whatever the URL's scheme."""
    return _through((_WRITERS if mode.startswith("w") else _READERS)["ais"], url, mode)


def gopen_file(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[bytes]:
    """Opens a path or a `file:` URL."""
    path, size = _core.local_path(url) or url, int(os.environ.get("GOPEN_BUFFER", -1))
    return _LocalFile(io.FileIO(path), max(size, io.DEFAULT_BUFFER_SIZE)) if mode == "rb" else open(path, mode, size)


def gopen_error(url: str, *args: object, **kw: object) -> IO[bytes]:
    """The handler of unknown schemes."""
    raise ValueError(f"{_core.redacted(url)}: its scheme is unknown; add a function to gopen_schemes, or use pipe:")


class Pipe(io.BufferedIOBase):
    """The output or the input of a command, for your own handlers. Other arguments go to `subprocess.Popen`.

    An exit status other than 0 and those in `ignore_status` is an `OSError`, at the end of the output or on closing.
    """

    proc: "subprocess.Popen[bytes] | None" = None

    def __init__(
        self,
        *args: Any,
        mode: str,
        timeout: float = 7200.0,
        ignore_errors: bool = False,
        ignore_status: Collection[int] = (),
        **kw: Any,
    ) -> None:
        self.timeout, self.ignore_errors, self.ignore_status = timeout, ignore_errors, ignore_status
        self._reads = mode.startswith("r")
        kw["stdout" if self._reads else "stdin"] = subprocess.PIPE
        self.proc = subprocess.Popen(*args, **kw)
        self.stream: Any = self.proc.stdout if self._reads else self.proc.stdin

    def readable(self) -> bool:
        return self._reads

    def writable(self) -> bool:
        return not self._reads

    def read(self, size: int | None = -1) -> bytes:
        data: bytes = self.stream.read(size)
        if size is None or size < 0 or (size and not data):
            self.wait_for_child()
        return data

    def write(self, data: Any) -> int:
        return int(self.stream.write(data))

    def wait_for_child(self) -> None:
        """Waits until the command has ended, and checks its status."""
        status = self.proc and self.proc.wait(self.timeout)
        if status and status not in self.ignore_status and not self.ignore_errors:
            raise OSError(f"a command ended with the status {status}; see its messages, or run it by hand")

    def close(self) -> None:
        if self.proc and not self.closed:
            super().close()
            self.stream.close()
            if self._reads:  # Its output is no longer wanted, so its status does not matter.
                self.proc.terminate()
                self.proc.wait(self.timeout)
            else:
                self.wait_for_child()


gopen_schemes: dict[str, Callable[..., IO[bytes]]] = {
    "__default__": gopen_error,
    **dict.fromkeys(["pipe", "http", "https", "s3", "gs", "hf", "sftp", "ftps", "scp", "ais"], gopen_engine),
    **dict.fromkeys(filter(None, os.environ.get("USE_AIS_FOR", "").split(":")), gopen_ais),
}
"""For each scheme, a function `(url, mode, bufsize)` that opens it. You can add your own."""


def rewrite_url(url: str) -> str:
    """The URL after the rules in `GOPEN_REWRITE`."""
    return _core.rewritten(url)


def scheme_of(url: str) -> str:
    """The scheme, or "" for a path. A scheme that the user has added needs no slashes after its colon."""
    start, colon, _ = url.partition(":")
    return start if colon and start in gopen_schemes else _core.scheme_of(url)


def engine_reads(url: str) -> bool:
    """Whether the engine itself reads this URL, rather than a command or a function from `gopen_schemes`."""
    scheme = scheme_of(rewrite_url(url))
    return gopen_schemes.get(scheme) is gopen_engine and scheme not in _READERS


def gopen(url: Path, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> IO[bytes]:
    """Opens a path, a URL, a `pipe:` command or "-" for reading ("rb") or writing ("wb")."""
    given = os.fspath(url)
    utils.require(mode in ("rb", "wb"), f"gopen takes the mode 'rb' or 'wb', not {mode!r}")
    if os.environ.get("GOPEN_VERBOSE", "0") != "0":
        print("GOPEN", _core.redacted(given), file=sys.stderr)
    if given == "-":
        return sys.stdin.buffer if mode == "rb" else sys.stdout.buffer
    if mode == "rb" and engine_reads(given):
        return _stream(given, mode)  # The engine rewrites the URL itself.
    actual = rewrite_url(given)
    scheme = scheme_of(actual)
    if scheme not in ("", "file"):
        return gopen_schemes.get(scheme, gopen_schemes["__default__"])(actual, mode, bufsize, **kw)
    if utils.enforce_security:
        raise UsageError(f"{actual}: gopen opens no local file under WDS_SECURE; use open(), or unset it")
    return gopen_file(actual, mode)


def reader(url: Path, **kw: Any) -> IO[bytes]:
    """`gopen` for reading."""
    return gopen(url, "rb", **kw)


__getattr__ = left_out(
    __name__, {"gopen_htgs": "a gs:// URL", "set_options": "the handler of the stage that opens the shards"}
)
