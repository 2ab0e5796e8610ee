"""Writing shards."""

import os
import sys
from collections.abc import Callable, Mapping
from io import BytesIO
from types import TracebackType
from typing import Any, Generic, Literal, TypeVar

import numpy as np

from . import _core, _exit
from ._errors import UsageError
from ._native import Binder
from ._options import IoOptions, Path
from ._shards import Shard
from ._typing import Self

Compression = Literal["none", "gzip", "zstd", "xz", "bzip2", "lz4", "lzip"]
Encoders = Mapping[str, Callable[[Any], bytes]]
Native = TypeVar("Native", _core.TarWriter, _core.ShardWriter)


def encode(field: str, value: Any, *, jpeg_quality: int = 100) -> bytes:
    """The bytes that a writer would store for this value in a field of that name."""
    return _core.encode(_prepared(field, value, jpeg_quality), {"field": field, "jpeg_quality": jpeg_quality})


def encoded_sample(sample: Mapping[str, Any], encoders: Encoders, jpeg_quality: int) -> dict[str, Any]:
    """The sample with only such values as the engine's encoders know."""

    def encoded(name: str, value: Any) -> Any:
        for extension, encoder in encoders.items():
            if f".{name}".removesuffix(".gz").endswith(f".{extension}") and not isinstance(value, bytes):
                return encoder(value)
        return _prepared(name, value, jpeg_quality)

    return {name: encoded(name, value) for name, value in sample.items()}


def _prepared(field: str, value: Any, jpeg_quality: int) -> Any:
    """Converts what the engine's encoders do not know: PIL images, lists for arrays, and arrays for numbers."""
    if type(value) in (bytes, str, int):
        return value
    extension = field.lower().removesuffix(".gz").rpartition(".")[2]
    pillow = sys.modules.get("PIL.Image")
    if pillow and isinstance(value, pillow.Image):
        format = pillow.registered_extensions().get(f".{extension}", "JPEG" if extension in ("img", "image") else None)
        if format is None:
            return np.asarray(value)
        _require_room(field, value, format)
        # Pillow saves it, since only Pillow knows what its palette or its colour space means.
        if format == "JPEG" and value.mode not in ("L", "RGB") or value.mode in ("CMYK", "YCbCr"):
            value = value.convert("RGB")
        file = BytesIO()
        options: dict[str, dict[str, Any]] = {"JPEG": {"quality": jpeg_quality}, "WEBP": {"lossless": True}}
        value.save(file, format, **options.get(format, {}))
        return file.getvalue()
    if (masked := sys.modules.get("numpy.ma")) and masked.is_masked(value) and extension not in ("json", "jsn"):
        raise UsageError(f"field {field!r}: the array's mask would be lost; pass array.filled(...), or a second field")
    if extension in ("mp", "msg", "msgpack", "cbor"):
        _require_text_keys(field, value)
    if extension == "npy":
        return value if hasattr(value, "__dlpack__") else np.asarray(value)
    if extension in ("json", "jsn") and not isinstance(value, bytes | bytearray | memoryview):
        return _without_arrays(value)
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _require_room(field: str, image: Any, format: str) -> None:
    """Refuses a PIL image of which Pillow would cut off the high values or the transparency."""
    if image.mode[0] in "IF" and format != "TIFF":
        values = np.asarray(image)
        holds_16_bits = format in ("PNG", "PPM", "JPEG2000") and image.mode != "F"
        if (values != values.astype(np.uint16 if holds_16_bits else np.uint8)).any():
            raise UsageError(
                f"field {field!r}: {format} cannot hold this image's values, from {values.min()} to {values.max()}; "
                "scale them, or use tiff or npy"
            )
    has_alpha = image.mode[-1] in "Aa" or "transparency" in image.info
    if has_alpha and format in ("JPEG", "BMP", "PPM") and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        raise UsageError(f"field {field!r}: {format} cannot hold transparency; use png, or call convert('RGB') first")


def _require_text_keys(field: str, value: Any) -> None:
    """Refuses keys that would come back as texts, which only JSON's users expect."""
    if isinstance(value, dict):
        if odd := [key for key in value if not isinstance(key, str)]:
            raise UsageError(f"field {field!r}: the key {odd[0]!r} would be stored as a text; convert it with str()")
        value = list(value.values())
    for part in value if isinstance(value, list | tuple) else ():
        if isinstance(part, dict | list | tuple):
            _require_text_keys(field, part)


def _without_arrays(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: entry.tolist() if hasattr(entry, "tolist") else entry for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [entry.tolist() if hasattr(entry, "tolist") else entry for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


class _Writer(Generic[Native]):
    _open = False

    def __init__(
        self, make: Callable[[dict[str, Any]], Native], options: dict[str, Any], encoders: Encoders | None
    ) -> None:
        self._jpeg_quality = options["jpeg_quality"]
        self._process = os.getpid()
        self._encoders = dict(encoders or {})
        self._binder = Binder()
        self._native: Native = make(self._binder(options | {"io": options["io"] or IoOptions()}))
        self._open = True
        _exit.close_at_exit(self)

    def write(self, sample: Mapping[str, Any]) -> None:
        """Adds a sample, which is a dict with a "__key__". The extension of each field decides how it is stored.

        Bytes are stored as they are. A sample that would not read back as given is refused, and changes nothing.
        """
        self._native.write(encoded_sample(sample, self._encoders, self._jpeg_quality))

    def close(self) -> object:
        raise NotImplementedError

    def discard(self) -> None:
        """Gives up the shard that is being written, and leaves nothing under its name."""
        self._open = False
        self._native.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        if error is not None:
            self.discard()
        elif self._open:
            self.close()

    def _abandon(self) -> None:
        """Keeps the samples, but leaves the dataset unfinished, since only `close` says that all are there."""
        self._open = False
        self._native.abandon()

    def __del__(self) -> None:
        if self._open and self._process == os.getpid():
            self._abandon()

    def _close_at_exit(self) -> None:
        if self._open and self._process == os.getpid():
            self.discard() if _exit.has_crashed() else self._abandon()


class TarWriter(_Writer[_core.TarWriter]):
    """Writes one shard. Equal samples give equal bytes, and the shard gets its name only when it is whole.

    Use it in a `with` statement, which discards the shard if an exception ends it. If it is never closed, the
    index is marked as unfinished, and readers refuse it.

    Args:
        url: A path, or an `s3://` or `pipe:` URL.
        compression: By default, the name's ending decides.
        encoders: For each extension, a function that turns a value into bytes. They come before the built-in ones.
        jpeg_quality: For arrays that are stored as JPEG.
        overwrite: Whether an existing shard may be replaced.
        index: Whether the shard's count and offsets are added to the index beside it. A command has no index.
    """

    def __init__(
        self,
        url: Path,
        *,
        compression: Compression | None = None,
        encoders: Encoders | None = None,
        jpeg_quality: int = 100,
        overwrite: bool = False,
        index: bool = True,
        io: IoOptions | None = None,
    ) -> None:
        options = {"compression": compression, "jpeg_quality": jpeg_quality, "overwrite": overwrite, "index": index}
        super().__init__(_core.TarWriter, options | {"url": url, "io": io}, encoders)

    def close(self) -> Shard:
        """Finishes the shard, and returns it with its count and size."""
        self._open = False
        return self._native.close()

    @property
    def count(self) -> int:
        """The samples so far."""
        return self._native.size()[0]

    @property
    def bytes(self) -> int:
        """The size, before compression, that the shard would have if it were closed now."""
        return self._native.size()[1]


class ShardWriter(_Writer[_core.ShardWriter]):
    """Writes a series of shards. It starts a new one whenever the next sample would not fit.

    Until it is closed, the index marks the series as unfinished, and readers refuse it.

    Args:
        pattern: The shards' name, with one number in it, such as "train-%06d.tar".
        max_samples: The most samples in a shard.
        max_bytes: The most bytes in a shard before compression. Only a shard of one sample can be larger.
        first_shard: The number of the first shard, by default 0. Writers that share a pattern need ranges that do
            not overlap.
        overwrite: Replaces the old series, of which the rest is removed at `close`. With a `first_shard`, only what
            an earlier writer with the same `first_shard` wrote is removed.
        on_shard: Called with each `Shard` once it is whole.

    The other options are those of `TarWriter`.
    """

    def __init__(
        self,
        pattern: Path,
        *,
        max_samples: int = 100_000,
        max_bytes: int = 3_000_000_000,
        first_shard: int | None = None,
        on_shard: Callable[[Shard], object] | None = None,
        compression: Compression | None = None,
        encoders: Encoders | None = None,
        jpeg_quality: int = 100,
        overwrite: bool = False,
        index: bool = True,
        io: IoOptions | None = None,
    ) -> None:
        options = {"compression": compression, "jpeg_quality": jpeg_quality, "overwrite": overwrite, "index": index}
        series = {"pattern": pattern, "max_samples": max_samples, "max_bytes": max_bytes, "first_shard": first_shard}
        self._on_shard = on_shard
        self.shards: list[Shard] = []
        """The shards that are finished."""
        super().__init__(_core.ShardWriter, options | series | {"io": io}, encoders)

    def write(self, sample: Mapping[str, Any]) -> None:
        """As `TarWriter.write`."""
        self._open = True
        super().write(sample)
        self._report()

    def close(self) -> None:
        """Finishes the current shard, and marks the series as finished. A later `write` starts the next shard."""
        self._open = False
        self._native.close()
        self._report()

    def _abandon(self) -> None:
        super()._abandon()
        self._report()

    def _report(self) -> None:
        for shard in self._native.take_finished():
            self.shards.append(shard)
            if self._on_shard:
                self._on_shard(shard)
