"""Streams WebDataset tar shards, local or remote, into distributed trainers.

    import libwds as wds

    train = wds.dataset("train-{000..146}.tar", shuffle=5000).decode("rgb8").map(augment).batched(256)
    for batch in wds.Loader(train, seed=42):
        ...

For tensors, devices and `DataLoader`, import `libwds.torch`. For transformers, import `libwds.huggingface`.
"""

import importlib as _importlib
import logging as _logging
import typing as _typing

from . import _core, audio, augment, image, jobs, video
from ._codecs import Decoder, collate, decode, decoder, series, tensors
from ._epochs import Epoch
from ._errors import (
    DataError,
    Error,
    GroupError,
    IoError,
    NotFoundError,
    ProcessError,
    ResourceError,
    UsageError,
)
from ._format_support import FormatSupport, format_support
from ._functions import Context, Upstream
from ._groups import Group, RankInfo, discover_rank
from ._indexes import IndexedDataset, WrittenIndex, write_index
from ._join import Join, JoinStep, check_agreement, gather_states, sum_metrics
from ._loader import Loader
from ._options import (
    AlignedField,
    Buckets,
    CacheOptions,
    GlobalBatch,
    IoOptions,
    Limits,
    OriginHeaders,
    Padding,
    S3Keys,
    S3Options,
    SkipBudget,
    TokenServiceOptions,
    by_aspect_ratio,
    by_length,
    by_shape,
    global_batch,
)
from ._pipeline import Pipeline
from ._reports import Fault, LoaderStats, QueueStats, SkipCounts, SourceReport, StageStats
from ._shards import Shard, Shards
from ._show import Gallery, show
from ._sources import Schedule, concat, dataset, global_shuffle, mix, mix_by_amount, round_robin, schedule, shard_list
from ._tables import Beside, beside
from ._writers import ShardWriter, TarWriter, encode

__version__: str = _core.version

__all__ = [
    "AlignedField",
    "Beside",
    "Buckets",
    "CacheOptions",
    "Context",
    "DataError",
    "Decoder",
    "Epoch",
    "Error",
    "Fault",
    "FormatSupport",
    "Gallery",
    "GlobalBatch",
    "Group",
    "GroupError",
    "IndexedDataset",
    "IoError",
    "IoOptions",
    "Join",
    "JoinStep",
    "Limits",
    "Loader",
    "LoaderStats",
    "NotFoundError",
    "OriginHeaders",
    "Padding",
    "Pipeline",
    "ProcessError",
    "QueueStats",
    "RankInfo",
    "ResourceError",
    "S3Keys",
    "S3Options",
    "Schedule",
    "Shard",
    "ShardWriter",
    "Shards",
    "SkipBudget",
    "SkipCounts",
    "SourceReport",
    "StageStats",
    "TarWriter",
    "TokenServiceOptions",
    "Upstream",
    "UsageError",
    "WrittenIndex",
    "audio",
    "augment",
    "beside",
    "by_aspect_ratio",
    "by_length",
    "by_shape",
    "check_agreement",
    "collate",
    "concat",
    "dataset",
    "decode",
    "decoder",
    "discover_rank",
    "encode",
    "format_support",
    "gather_states",
    "global_batch",
    "global_shuffle",
    "image",
    "jobs",
    "mix",
    "mix_by_amount",
    "round_robin",
    "schedule",
    "series",
    "shard_list",
    "show",
    "sum_metrics",
    "tensors",
    "video",
    "write_index",
]

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in ("torch", "huggingface"):  # They need optional packages that are slow to load.
            return _importlib.import_module(f".{name}", __name__)
        raise AttributeError(f"module 'libwds' has no attribute {name!r}")


_core.set_warning_sink(_logging.getLogger("libwds").warning)
