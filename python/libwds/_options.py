"""Settings that several calls share. They are immutable, and they pickle if their functions do."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import IO, Literal

Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Sizes past which input is refused before memory is allocated for it."""

    member_bytes: int = 16 << 30
    """One tar member."""
    sample_bytes: int = 32 << 30
    """All members of a sample."""
    sample_fields: int = 10_000
    """The number of members of a sample."""
    unpacked_bytes: int = 4 << 30
    """A compressed field, an index or a sidecar, once unpacked."""
    array_bytes: int = 16 << 30
    """One decoded array."""
    pixels: int = 1 << 28
    """The width times the height of an image."""
    json_depth: int = 256
    """Nesting in a JSON field."""
    shards: int = 10_000_000
    """The names that one brace pattern expands to."""


@dataclass(frozen=True)
class CacheOptions:
    """Local copies of remote files, shared by all processes that name the same folder.

    The defaults are the variables `WDS_CACHE` and `WDS_CACHE_SIZE`. With no folder, nothing is cached.
    """

    folder: Path | None = None
    max_bytes: int | None = None
    _: KW_ONLY
    commands: bool = False
    """Also keeps the shards that `pipe:` commands give, as `WDS_CACHE_COMMANDS=1` does. They serve until evicted."""


@dataclass(frozen=True)
class OriginHeaders:
    """HTTP headers for one server, such as "https://example.org". No redirect can lead them to another.

    For credentials that expire, `headers` may be a function, or `fresh` may give further headers. Either is called
    for each request, and once more after a 401.
    """

    origin: str
    headers: Mapping[str, str] | Callable[[], Mapping[str, str]] = field(default_factory=dict, repr=False)
    fresh: Callable[[], Mapping[str, str]] | None = field(default=None, repr=False)


@dataclass(frozen=True)
class S3Keys:
    """Credentials for S3."""

    id: str = field(repr=False)
    secret: str = field(repr=False)
    session_token: str = field(default="", repr=False)


@dataclass(frozen=True, kw_only=True)
class S3Options:
    """For `s3://`. What you leave out comes from the AWS variables and files.

    If `keys` is a function, it is called for each request. With `anonymous`, no keys are sent.
    """

    endpoint: str | None = None
    region: str | None = None
    keys: S3Keys | Callable[[], S3Keys] | None = field(default=None, repr=False)
    anonymous: bool = False
    addressing_style: Literal["auto", "path", "virtual"] | None = None
    """Whether the bucket is named in the path or the host. By default `WDS_S3_ADDRESSING_STYLE`, or the profile's."""
    session: object = field(default=None, repr=False)
    """A botocore or boto3 `Session`, which gives the keys, region, endpoint and style. It does not pickle."""


@dataclass(frozen=True, kw_only=True)
class TokenServiceOptions:
    """For `gs://` and `hf://`. If `token` is a function, it is called for each request."""

    endpoint: str | None = None
    token: str | Callable[[], str] | None = field(default=None, repr=False)


@dataclass(frozen=True, kw_only=True)
class IoOptions:
    """How shards, indexes and sidecars are fetched. Its functions are called from several threads at once."""

    timeout: float = 60
    """How many seconds a server may stay silent while we wait for it."""
    retries: int = 8
    """Further attempts after a passing fault. Every new byte renews this budget."""
    backoff: float = 0.25
    """The seconds before the second of those attempts. The pause doubles each time, up to 30 seconds."""
    limits: Limits = Limits()
    cache: CacheOptions = CacheOptions()
    headers: Sequence[OriginHeaders] = ()
    s3: S3Options = S3Options()
    gs: TokenServiceOptions = TokenServiceOptions()
    hf: TokenServiceOptions = TokenServiceOptions()
    schemes: Mapping[str, Callable[[str], IO[bytes]]] = field(default_factory=dict)
    """For each scheme of your own, a function that opens a URL as a binary file, or raises `FileNotFoundError`."""
    cloud_metadata: bool = False
    """Lets the cloud's metadata service be asked for a machine's own credentials, as `WDS_CLOUD_METADATA=1` does."""


@dataclass(frozen=True, kw_only=True)
class SkipBudget:
    """How much one rank may skip in one epoch before it fails after all."""

    samples: int = 1000
    shards: int = 10


@dataclass(frozen=True)
class Padding:
    """How arrays of different sizes get one shape in a batch: each is extended at the end with `value`.

    The first axis is rounded up to a multiple of `multiple`. For a field "f", the batch gains "f.length", which
    holds each row's own length, and for arrays with several axes also "f.shape".
    """

    fields: str | Sequence[str] = ()
    _: KW_ONLY
    value: float = 0
    multiple: int = 1


@dataclass(frozen=True)
class AlignedField:
    """A field with a value for each token along its first axis, such as labels, that is packed along with them."""

    name: str
    _: KW_ONLY
    fill: float | None = None
    """The value that fills up a row, such as -100 for labels. Only booleans have a default, which is False."""
    separator: float | None = None
    """The value beside each separator token; by default `fill`."""


@dataclass(frozen=True)
class GlobalBatch:
    """A batch size for the whole job. Make it with `global_batch`."""

    items: int

    def __repr__(self) -> str:
        return f"global_batch({self.items})"


def global_batch(items: int) -> GlobalBatch:
    """A size for `batched`, `bucketed` or `listed` that counts the items of all ranks together.

    It must be a multiple of the number of `streams`. Every step then holds the same samples on any number of ranks up
    to the number of streams, and a state resumes on any of them. The ranks' batches may differ in size, so multiply
    each rank's mean loss by its batch's "__weight__".
    """
    return GlobalBatch(items)


@dataclass(frozen=True)
class Buckets:
    """A rule for `Pipeline.bucketed`. Make it with `by_length`, `by_aspect_ratio` or `by_shape`."""

    field: str
    limits: tuple[float, ...] | None
    axis: int | None


def by_length(field: str, limits: Sequence[float], *, axis: int = 0) -> Buckets:
    """Buckets by an array's extent along `axis`. The limits (32, 64) make three: up to 32, up to 64, and longer."""
    return Buckets(field, tuple(limits), axis)


def by_aspect_ratio(field: str, limits: Sequence[float]) -> Buckets:
    """Buckets by the width over the height of an HW or HWC image."""
    return Buckets(field, tuple(limits), None)


def by_shape(field: str) -> Buckets:
    """Gives each shape of an array its own bucket, as for the pictures of `image.resize_to_bucket`."""
    return Buckets(field, None, None)
