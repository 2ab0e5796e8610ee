"""From shards to samples, in three stages: open each shard, list its files, and group those by their keys."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, Any

from ._left_out import left_out
from ._members import Member, MemberChunks
from .filters import pipelinefilter
from .gopen import gopen
from .handlers import Handler, goes_on, reraise_exception
from .utils import require

Sample = dict[str, Any]
SelectFiles = Callable[[str], bool] | None
RenameFiles = Callable[[str], str] | None

_METADATA = r"__[^/]*__($|/)"
is_metadata = re.compile(_METADATA).match


class _EndOfShard(dict[str, Any]):
    """It equals `{}`, which is what marks a shard's end.

    The grouping in open_clip and diffusers is older than that mark, and looks up a name and data in it. They get a
    name that belongs to no sample.
    """

    def __missing__(self, key: str) -> Any:
        return {"fname": "", "data": b""}[key]


_END_OF_SHARD = _EndOfShard()


def base_plus_ext(path: str) -> tuple[str, str] | tuple[None, None]:
    """Splits "d/a.seg.png" into the key "d/a" and the field "seg.png". A hidden or dotless name gives None twice."""
    base = path.rfind("/") + 1
    dot = path.find(".", base)
    return (path[:dot], path[dot + 1 :]) if dot > base else (None, None)


def valid_sample(sample: Sample | None) -> bool:
    """Whether it is a dict with some entries, and not marked "__bad__"."""
    return isinstance(sample, dict) and bool(sample) and not sample.get("__bad__")


def url_opener(data: Iterable[Sample], handler: Handler = reraise_exception, **kw: Any) -> Iterator[Sample]:
    """Adds a "stream" to each dict, opened from its "url"."""
    for shard in data:
        require(isinstance(shard, dict) and "url" in shard, 'url_opener takes dicts with a "url", as shard lists give')
        try:
            shard["stream"] = gopen(shard["url"], **kw)
        except Exception as error:
            if goes_on(handler, error):
                continue
            return
        yield shard


class _ShardFiles:
    """The chosen files of one tar. A sample's files come only once it is known to be whole."""

    def __init__(
        self, chunks: MemberChunks, skip_meta: str | None, handler: Handler, select: SelectFiles, rename: RenameFiles
    ) -> None:
        self._chunks = chunks
        self._is_metadata = re.compile(r"__[^/]*__$" + ("" if skip_meta is None else f"|{skip_meta}")).match
        self._handler = handler
        self._select = select
        self._rename = rename
        self.damage: Exception | None = None
        """What ended the tar early, which is the caller's to handle."""

    def __iter__(self) -> Iterator[Member]:
        chunks = iter(self._chunks)
        held: list[Member] = []
        while True:
            try:
                chunk = next(chunks, None)
            except Exception as error:
                self.damage = error
                if not self._damage_is_in_next_sample(held):
                    return
                break
            if chunk is None:
                break
            goes_further = self._choose(chunk, held)
            whole = _start_of_last_sample(held) if goes_further else len(held)
            yield from held[:whole]
            del held[:whole]
            if not goes_further:
                return
        yield from held

    def _choose(self, chunk: list[Member], chosen: list[Member]) -> bool:
        files = [file for file in chunk if not self._is_metadata(file["fname"])]
        if not self._select and not self._rename:
            chosen += files
            return True
        for file in files:
            try:
                if self._rename:
                    file["fname"] = self._rename(file["fname"])
                if not self._select or self._select(file["fname"]):
                    chosen.append(file)
            except Exception as error:
                if not goes_on(self._handler, error):
                    return False
        return True

    def _damage_is_in_next_sample(self, held: list[Member]) -> bool:
        name = self._chunks.damaged_member
        key, _ = base_plus_ext(self._rename(name) if self._rename and name else name)
        return bool(held) and key not in (None, base_plus_ext(held[0]["fname"])[0])


def _start_of_last_sample(files: list[Member]) -> int:
    start, last_key = len(files), None
    for index in reversed(range(len(files))):
        key, _ = base_plus_ext(files[index]["fname"])
        last_key = last_key or key
        if key is not None and key != last_key:
            break
        start = start if key is None else index
    return start


def tar_file_iterator(
    fileobj: IO[bytes],
    skip_meta: str | None = _METADATA,
    handler: Handler = reraise_exception,
    select_files: SelectFiles = None,
    rename_files: RenameFiles = None,
) -> Iterator[Member]:
    """The files in one tar, as dicts with "fname" and "data". Names that match `skip_meta` are left out."""
    chunks = MemberChunks(fileobj, str(getattr(fileobj, "name", "the stream")))
    files = _ShardFiles(chunks, skip_meta, handler, select_files, rename_files)
    yield from files
    if files.damage:
        goes_on(handler, files.damage)


def tar_file_expander(
    data: Iterable[Sample],
    handler: Handler = reraise_exception,
    select_files: SelectFiles = None,
    rename_files: RenameFiles = None,
    eof_value: Any = _END_OF_SHARD,
) -> Iterator[Member]:
    """The files in each opened shard, with its "__url__". `eof_value` follows each shard, unless it is None."""
    for shard in data:
        require("stream" in shard, "tar_file_expander takes opened shards; put url_opener before it")
        labels = {"__url__": shard["url"]}
        if shard.get("local_path") is not None:
            labels["__local_path__"] = shard["local_path"]
        chunks = MemberChunks(shard["stream"], str(shard["url"]), labels)
        files = _ShardFiles(chunks, _METADATA, handler, select_files, rename_files)
        yield from files
        if eof_value is not None:
            yield eof_value
        if files.damage and not goes_on(handler, files.damage):
            return


def group_by_keys(
    data: Iterable[Member],
    keys: Callable[[str], tuple[Any, Any]] = base_plus_ext,
    lcase: bool = True,
    suffixes: Collection[str] | None = None,
    handler: Handler = reraise_exception,
) -> Iterator[Sample]:
    """Makes one sample of consecutive files with the same key. `suffixes` names the fields to keep."""
    sample: Sample = {}
    field: Any
    for file in data:
        try:
            key, field = keys(file["fname"]) if file else (None, None)
        except Exception as error:
            if goes_on(handler, error):
                continue
            break
        if file and key is None:
            continue
        if key != sample.get("__key__"):
            if valid_sample(sample):
                yield sample
            sample = {"__key__": key, "__url__": file.get("__url__")} if file else {}
        if not file:
            continue
        field = field.lower() if lcase else field
        if field in sample:
            twice = ValueError(f"duplicate file name in tar file: {file['fname']!r}; remove or rename one")
            if goes_on(handler, twice):
                continue
            break
        if suffixes is None or field in suffixes:
            sample[field] = file["data"]
        if "__local_path__" in file:
            sample["__local_path__"] = file["__local_path__"]
    if valid_sample(sample):
        yield sample


def tarfile_samples(
    src: Iterable[Sample],
    handler: Handler = reraise_exception,
    select_files: SelectFiles = None,
    rename_files: RenameFiles = None,
) -> Iterator[Sample]:
    """All three stages in one."""
    return group_by_keys(
        tar_file_expander(url_opener(src, handler), handler, select_files, rename_files), handler=handler
    )


tarfile_to_samples = pipelinefilter(tarfile_samples)

__getattr__ = left_out(__name__, {"shardlist": "SimpleShardList"})
