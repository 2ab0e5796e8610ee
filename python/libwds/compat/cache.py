"""The stages that open shards, with or without a local copy."""

import collections
import contextlib
import hashlib
import io
import os
import pathlib
import re
import shutil
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from types import SimpleNamespace
from typing import Any

from .. import _core
from .._options import CacheOptions, IoOptions, Path
from ._left_out import left_out
from ._members import TarFiles
from .gopen import EngineSink, EngineSource, engine_reads, gopen, gopen_file, rewrite_url, scheme_of
from .handlers import Handler, goes_on, reraise_exception

default_cache_dir = os.environ.get("WDS_CACHE", "./_cache")
default_cache_size = float(os.environ.get("WDS_CACHE_SIZE", "1e18"))


def islocal(url: str) -> bool:
    """Whether it is a path or a `file:` URL."""
    return url != "-" and scheme_of(url) in ("", "file")


def pipe_cleaner(spec: str) -> str:
    """The first URL in a `pipe:` command, or else the command. Any other spec is returned as it is."""
    command = spec.removeprefix("pipe:")
    url = command != spec and re.search(r"(?<![^ ])(https?|hdfs|gs|ais|s3):[^ ]*", command)
    return url[0] if url else command


def url_to_cache_name(url: str, ndir: int = 0) -> str:
    """A readable name for a URL's copy: the file's name with `ndir` of its folders, or the end of a command."""
    if scheme_of(url) == "pipe":
        return urllib.parse.quote(url, safe="_+{}*,-")[-128:]
    return "/".join(urllib.parse.urlparse(url).path.lstrip("/").split("/")[-1 - ndir :])


def download(url: str, dest: Path, chunk_size: int = 1 << 20, verbose: bool = False) -> None:
    """Copies a URL to a file, which appears only when it is whole."""
    copy = EngineSink(os.fspath(dest))
    try:
        with gopen(url) as source:
            shutil.copyfileobj(source, copy, chunk_size)
    except BaseException:
        copy.discard()
        raise
    copy.close()


def _damage_in(path: Path, url: str) -> Exception | None:
    with open(path, "rb") as file:
        # The engine gets a stream and not the path, so that a message names the URL.
        files = TarFiles(SimpleNamespace(read=file.read), url, select=lambda name: False)  # type: ignore[arg-type]
        collections.deque(files, 0)
    return files.damage


def check_tar_format(fname: Path) -> bool:
    """Whether the file is a whole tar, plain or compressed."""
    return _damage_in(fname, os.fspath(fname)) is None


class LRUCleanup:
    """Deletes a folder's oldest files while they total more than `cache_size` bytes, at most every `interval` s."""

    def __init__(
        self,
        cache_dir: Path | None = None,
        cache_size: float = 10**12,
        keyfn: Callable[[str], Any] = os.path.getctime,
        verbose: bool = False,
        interval: float | None = 30,
    ) -> None:
        self.cache_dir = cache_dir
        self.cache_size = cache_size
        self.keyfn = keyfn
        self.verbose = verbose
        self.interval = interval
        self.last_run = 0.0

    def set_cache_dir(self, cache_dir: Path) -> None:
        """Names the folder."""
        self.cache_dir = cache_dir

    def cleanup(self) -> None:
        """Deletes files now, unless it has just done so."""
        if self.cache_dir is None or time.time() < self.last_run + (self.interval or 0):
            return
        files = []
        for path in pathlib.Path(self.cache_dir).rglob("*"):
            with contextlib.suppress(FileNotFoundError):  # Other workers clean the same folder.
                is_being_written = path.match(".wds-*.part") and path.stat().st_mtime > time.time() - 3600
                if path.is_file() and not is_being_written:
                    files.append((self.keyfn(str(path)), path.stat().st_size, path))
        excess = sum(size for _, size, _ in files) - self.cache_size
        for _, size, path in sorted(files):
            if excess <= 0:
                break
            if self.verbose:
                print("# deleting", path, file=sys.stderr)
            path.unlink(missing_ok=True)
            excess -= size
        self.last_run = time.time()


class StreamingOpen:
    """The stage that opens each shard. It gives dicts with "url", "stream" and, for a local file, "local_path"."""

    def __init__(self, verbose: bool = False, handler: Handler = reraise_exception) -> None:
        self.verbose = verbose
        self.handler = handler

    def __call__(self, urls: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for entry in urls:
            url = entry["url"] if isinstance(entry, dict) else entry
            for attempt in range(self._attempts(url)):
                time.sleep(1.5 ** (attempt - 1) if attempt else 0)
                try:
                    opened = self._open_local(url) if islocal(url) else self._open_remote(url)
                except Exception as error:
                    if goes_on(self.handler, error):
                        continue
                    return
                yield {"url": url, **opened}
                break

    def _attempts(self, url: str) -> int:
        """How often a shard is tried, if the handler goes on."""
        return 1

    def _open_local(self, url: str) -> dict[str, Any]:
        return {"stream": gopen_file(url), "local_path": _core.local_path(url)}

    def _open_remote(self, url: str) -> dict[str, Any]:
        return {"stream": gopen(url)}


class FileCache(StreamingOpen):
    """As `StreamingOpen`, but it keeps a copy of each remote shard in `cache_dir`.

    What a server gives goes to the engine's cache, which notices when a shard changes. What a command or a scheme of
    your own gives goes to the subfolder "downloads", and so does everything if you pass your own `validator`. Either
    way the whole URL names the copy, so `url_to_name` is not used.
    """

    def __init__(
        self,
        cache_dir: Path | None = None,
        *,
        url_to_name: Callable[[str], str] = url_to_cache_name,
        verbose: bool = False,
        validator: Callable[[str], bool] | None = check_tar_format,
        handler: Handler = reraise_exception,
        cache_size: float = -1,
        cache_cleanup_interval: float = 30,
    ) -> None:
        super().__init__(verbose, handler)
        self.cache_dir = default_cache_dir if cache_dir is None else cache_dir
        self.validator = validator
        self._options = IoOptions(cache=CacheOptions(self.cache_dir, int(cache_size) if cache_size > 0 else None))
        self._downloads = pathlib.Path(self.cache_dir, "downloads")
        limit = cache_size if cache_size > 0 else float("inf")
        self.cleaner = LRUCleanup(self._downloads, limit, verbose=verbose, interval=cache_cleanup_interval)

    def get_file(self, url: str) -> str:
        """The path of a local shard, or of a remote one's copy, which is downloaded if it is not there yet."""
        if islocal(url):
            return _core.local_path(url) or url
        # The engine's cache cannot serve here: it gives no paths, and calls neither validators nor Python's schemes.
        path = self._downloads / f"{hashlib.sha256(os.fsencode(url)).hexdigest()}.wds-download-1"
        if not path.exists():
            if self.verbose:
                print("# downloading", _core.redacted(url), "to", path, file=sys.stderr)
            for folder in [*reversed(self._downloads.parents), self._downloads]:
                folder.mkdir(mode=0o700, exist_ok=True)  # With `parents`, only the last would be private.
            self.cleaner.cleanup()
            self._download_checked(url, path)
        return str(path)

    def _download_checked(self, url: str, path: pathlib.Path) -> None:
        # A command may succeed and yet give half a shard or an error page, which must not stay in the cache.
        unchecked = path.with_name(f".wds-{os.getpid()}-{path.name}.part")
        try:
            unchecked.touch(mode=0o600)
            with gopen(url) as source, unchecked.open("wb") as copy:
                shutil.copyfileobj(source, copy, 1 << 20)
                copy.flush()
                os.fsync(copy.fileno())
            if self.validator is check_tar_format:
                if damage := _damage_in(unchecked, url):
                    raise damage
            elif self.validator and not self.validator(str(unchecked)):
                raise ValueError(f"{_core.redacted(url)}: the cache's validator has refused it; check the URL")
            unchecked.rename(path)
        finally:
            unchecked.unlink(missing_ok=True)

    def _engine_caches(self, url: str) -> bool:
        is_on_server = engine_reads(url) and scheme_of(rewrite_url(url)) != "pipe"
        return is_on_server and self.validator in (None, check_tar_format)

    def _attempts(self, url: str) -> int:
        return 1 if islocal(url) or self._engine_caches(url) else 10  # The engine repeats its own requests.

    def _open_remote(self, url: str) -> dict[str, Any]:
        if self._engine_caches(url):
            return {"stream": io.BufferedReader(EngineSource(url, self._options))}
        return self._open_local(self.get_file(url))


__getattr__ = left_out(__name__, {"get_filetype magic_filetype": "the command 'wds check'"})
