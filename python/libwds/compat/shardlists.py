"""Lists of shards, and their division among ranks and workers. A shard is a dict with a "url"."""

import itertools
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from .. import _core
from .._errors import UsageError
from .._options import Path
from . import utils
from ._left_out import left_out
from ._opt_ins import variable_is_true
from .filters import pipelinefilter
from .pytorch import IterableDataset

Shard = dict[str, str]
Urls = Path | Iterable[Path]


def envsubst(s: str) -> str:
    """Replaces each `${NAME}` by the variable `WDS_NAME`."""
    return _core.with_variables(s)


def expand_urls(urls: str) -> list[str]:
    """The URLs in a text with brace patterns, `::` lists and `${NAME}` variables."""
    parts = re.split(r"::(?![0-9a-fA-F:.]*])", urls)  # An IPv6 address in brackets may hold "::".
    return [url for part in parts for url in _core.expand_braces(envsubst(part))]


def expand_source(source: Urls, max_urls: int = 10**9) -> list[str]:
    """A text is expanded. The elements of a list, or the first `max_urls` of an iterator, are taken literally."""
    if isinstance(source, str | os.PathLike):
        return expand_urls(os.fspath(source))
    if not utils.is_iterable(source):
        raise ValueError(f"shards are named by a text or a list of texts, not by {type(source).__name__}")
    return [os.fspath(url) for url in (source if isinstance(source, list) else itertools.islice(source, max_urls))]


class SimpleShardList(IterableDataset[Shard]):
    """The shards in order or, with a seed, in the same shuffled order in each pass."""

    def __init__(self, urls: Urls, seed: Any = None) -> None:
        self.urls = expand_source(urls)
        if not self.urls:
            raise IndexError("the list of shards is empty; check the pattern that made it")
        self.seed = time.time() if seed is True else seed
        self._differs_between_ranks = seed is True

    def __len__(self) -> int:
        return len(self.urls)

    def __iter__(self) -> Iterator[Shard]:
        urls = list(self.urls)
        if self.seed is not None:
            random.Random(self.seed).shuffle(urls)
        return ({"url": url} for url in urls)


class ResampledShards(IterableDataset[Shard]):
    """Draws `nshards` shards with replacement. The draws repeat from run to run only if it is `deterministic`."""

    def __init__(
        self,
        urls: Urls,
        nshards: int = sys.maxsize,
        seed: int = 0,
        worker_seed: Callable[[], int] | None = None,
        deterministic: bool = False,
        max_urls: int = 10**6,
        empty_check: bool = True,
    ) -> None:
        self.urls = expand_source(urls, max_urls)
        if not self.urls:
            raise ValueError("there are no shards to draw from; check the pattern that made the list")
        self.nshards = nshards
        self.seed = seed
        self.worker_seed = worker_seed or utils.pytorch_worker_seed
        self.deterministic = deterministic
        self.epoch = -1

    def __iter__(self) -> Iterator[Shard]:
        self.epoch += 1
        entropy = [] if self.deterministic else [os.urandom(8)]
        seed = utils.make_seed(self.worker_seed(), self.epoch, self.seed, *entropy)
        if os.environ.get("WDS_SHOW_SEED") == "1":
            print("# ResampledShards seed", seed)
        self.rng = random.Random(seed)
        for _ in range(self.nshards):
            yield {"url": self.rng.choice(self.urls)}


ResampledShardList = ResampledShards


def expand(s: str) -> str:
    """Expands `$NAME` and `~`."""
    return os.path.expanduser(os.path.expandvars(s))


@dataclass
class MSSource:
    """One dataset of a YAML spec. `perepoch` is its "choose". A number below 1 counts as not given."""

    name: str = ""
    perepoch: int = -1
    resample: int = False
    urls: list[str] = field(default_factory=list)


class MultiShardSample(IterableDataset[Shard]):
    """The shards of a YAML spec, or of a dict like one. Each pass draws from each dataset, and shuffles them all."""

    def __init__(self, fname: Path | Mapping[str, Any]) -> None:
        self.epoch = -1
        self.parse_spec(fname)

    def parse_spec(self, fname: Path | Mapping[str, Any]) -> None:
        """Reads the spec."""
        place = "the spec" if isinstance(fname, Mapping) else os.fspath(fname)
        spec = fname if isinstance(fname, Mapping) else _read_yaml(fname)
        _check_entries(spec, place, "datasets", "prefix", "buckets")
        self.sources = [_source_from(dataset, spec, place) for dataset in spec["datasets"]]
        runs_commands = any(_core.scheme_of(url) == "pipe" for source in self.sources for url in source.urls)
        if runs_commands and spec is not fname and not variable_is_true("ALLOW_OBSOLETE"):
            raise UsageError(f"{place}: the file would run commands; if you trust it, set ALLOW_OBSOLETE=1")
        self.rng = random.Random()
        self._differs_between_ranks = True

    def set_epoch(self, seed: int) -> None:
        """Seeds the draws. Call it with the same number on all ranks."""
        self.rng = random.Random(seed)
        self._differs_between_ranks = False

    def get_shards_for_epoch(self) -> list[str]:
        """Draws the URLs of one pass."""
        drawn = []
        for source in self.sources:
            urls = self.rng.choices(source.urls, k=source.resample) if source.resample > 0 else list(source.urls)
            if source.perepoch > 0:
                self.rng.shuffle(urls)
                del urls[source.perepoch :]
            drawn += urls
        self.rng.shuffle(drawn)
        return drawn

    def __iter__(self) -> Iterator[Shard]:
        return ({"url": url} for url in self.get_shards_for_epoch())


# The engine's reader of specs is stricter. It refuses commands, unset variables, merge keys and a "choose" below 1.
def _read_yaml(path: Path) -> Any:
    import yaml  # type: ignore[import-untyped, unused-ignore]

    with open(path, "rb") as file:
        return yaml.safe_load(file)


def _check_entries(entries: Any, place: str, needed: str, *optional: str) -> None:
    utils.require(isinstance(entries, Mapping) and entries.get(needed), f"{place}: '{needed}' is missing; add it")
    for name in entries:
        utils.require(name in (needed, *optional), f"{place}: {name!r} is unknown; use {needed}, {', '.join(optional)}")


def _as_list(texts: str | list[str] | None) -> list[str]:
    return [texts] if isinstance(texts, str) else texts or []


def _source_from(dataset: Any, spec: Mapping[str, Any], place: str) -> MSSource:
    _check_entries(dataset, place, "shards", "name", "buckets", "choose", "resample")
    bucket, *others = _as_list(dataset.get("buckets", spec.get("buckets"))) or [""]
    utils.require(not others, f"{place}: a dataset has several buckets; give it one")
    names = [name for pattern in _as_list(dataset["shards"]) for name in _core.expand_braces(expand(pattern))]
    urls = [expand(spec.get("prefix", "")) + os.path.join(expand(bucket), name) for name in names]
    source = MSSource(
        dataset.get("name", "@" + expand(bucket)), dataset.get("choose", -1), dataset.get("resample", -1), urls
    )
    if source.perepoch > len(urls):
        raise ValueError(f"{place}: cannot choose {source.perepoch} of {len(urls)} shards; choose fewer, or resample")
    if source.perepoch > 0 and source.resample > 0:
        raise ValueError(f"{place}: a dataset has both 'choose' and 'resample'; remove one")
    return source


def shardspec(spec: str) -> MultiShardSample | SimpleShardList:
    """The shards of a YAML file, or of a pattern."""
    return MultiShardSample(spec) if spec.lower().endswith((".yaml", ".yml")) else SimpleShardList(spec)


def split_by_node(src: Iterable[Any], group: Any = None) -> Iterator[Any]:
    """Of every `world_size` items, keeps the one at this rank's position."""
    rank, world_size, _, _ = utils.pytorch_worker_info(group)
    yield from itertools.islice(src, rank, None, world_size) if world_size > 1 else src


def split_by_worker(src: Iterable[Any]) -> Iterator[Any]:
    """The same for the workers of a DataLoader."""
    _, _, worker, workers = utils.pytorch_worker_info()
    yield from itertools.islice(src, worker, None, workers) if workers > 1 else src


def single_node_only(src: Iterable[Any], group: Any = None) -> Iterator[Any]:
    """Fails on several ranks, each of which would read everything."""
    if utils.pytorch_worker_info(group)[1] > 1:
        raise ValueError(
            "on several ranks the dataset needs an explicit nodesplitter; pass nodesplitter=split_by_node, "
            "or use libwds.dataset(), which gives all ranks equal steps"
        )
    yield from src


def resampled_(src: Iterable[Any], n: int = sys.maxsize) -> Iterator[Any]:
    """Reads all its input, and then draws n items from it with replacement."""
    items, rng = list(src), random.Random()
    yield from (rng.choice(items) for _ in range(n))


resampled = pipelinefilter(resampled_)


def non_empty(src: Iterable[Any], message: str = "the stage got no items; check the stages before it") -> Iterator[Any]:
    """Fails if a pass has no item."""
    items = iter(src)
    for first in items:
        yield first
        yield from items
        return
    raise ValueError(message)


__getattr__ = left_out(
    __name__,
    {
        "DirectoryShardList check_pid_is_running get_pid_from_filename without_last_extension": (
            "WebDataset('folder/'), which reads the shards in a folder and renames none"
        ),
        "envlookup": "envsubst",
    },
)
