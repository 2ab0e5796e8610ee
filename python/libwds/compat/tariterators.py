"""From shards to samples, in three stages: open each shard, list its files, and group those by their keys."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import IO, Any

from .. import _core
from ._left_out import left_out
from ._members import METADATA, Member, RenameFiles, SelectFiles, TarFiles
from ._members import base_plus_ext as base_plus_ext
from .filters import pipelinefilter
from .gopen import gopen
from .handlers import Handler, goes_on, reraise_exception
from .utils import require

Sample = dict[str, Any]

meta_prefix = meta_suffix = "__"


class _EndOfShard(dict[str, Any]):
    """It equals `{}`, which is what marks a shard's end.

    The grouping in open_clip and diffusers is older than that mark, and looks up a name and data in it. They get a
    name that belongs to no sample.
    """

    def __missing__(self, key: str) -> Any:
        return {"fname": "", "data": b""}[key]


_END_OF_SHARD = _EndOfShard()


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


def tar_file_iterator(
    fileobj: IO[bytes],
    skip_meta: str | None = METADATA,
    handler: Handler = reraise_exception,
    select_files: SelectFiles = None,
    rename_files: RenameFiles = None,
) -> Iterator[Member]:
    """The files in one tar, as dicts with "fname" and "data". Names that match `skip_meta` are left out."""
    name = str(getattr(fileobj, "name", "the stream"))
    files = TarFiles(fileobj, name, None, skip_meta, handler, select_files, rename_files)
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
        files = TarFiles(shard["stream"], str(shard["url"]), labels, METADATA, handler, select_files, rename_files)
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
            place = _core.redacted(str(sample["__url__"]))
            twice = ValueError(f"{place}: duplicate file name in tar file: {file['fname']!r}; remove or rename one")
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
