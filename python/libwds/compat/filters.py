"""The stages that work on samples. `_name(data, ...)` runs one, and `name(...)` makes it for a pipeline."""

import functools
import io
import itertools
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatch
from typing import IO, Any

from . import autodecode
from ._batching import _batched, _unbatched, _unlisted
from ._batching import combine_values as combine_values
from ._batching import default_collation_fn as default_collation_fn
from ._left_out import left_out
from ._replay import Cached as Cached
from ._replay import LMDBCached as LMDBCached
from .handlers import Handler, goes_on, reraise_exception
from .utils import PipelineStage, require
from .utils import identity as identity

Items = Iterable[Any]
Function = Callable[..., Any]
Names = str | Sequence[str]


class FilterFunction:
    """A stage: it calls `f(data, *args, **kw)`."""

    def __init__(self, f: Function, /, *args: Any, **kw: Any) -> None:
        self.f = f
        self.args = args
        self.kw = kw

    def __call__(self, data: Items) -> Any:
        return self.f(data, *self.args, **self.kw)

    def __repr__(self) -> str:
        return f"<{getattr(self.f, '__name__', self.f)} {self.args} {self.kw}>"


class RestCurried:
    """Makes a stage of a function, from all its arguments but the first."""

    def __init__(self, f: Function) -> None:
        functools.update_wrapper(self, f)
        self.f = f

    def __call__(self, /, *args: Any, **kw: Any) -> FilterFunction:
        return FilterFunction(self.f, *args, **kw)


def pipelinefilter(f: Function) -> RestCurried:
    """For a function `f(data, ...)`, gives one that takes the other arguments and returns a stage."""
    return RestCurried(f)


def pipeline(source: Any, *args: Function) -> Any:
    """Applies the stages to the source, from left to right."""
    return functools.reduce(lambda items, stage: stage(items), args, source)


def compose(*args: Function) -> Function:
    """One stage that applies these, from left to right."""
    return lambda source: pipeline(source, *args)


compose2 = compose


def _alternatives(names: Names) -> Sequence[str]:
    return names.split(";") if isinstance(names, str) else names


def getfirst(a: Mapping[str, Any], keys: Names, default: Any = None, missing_is_error: bool = True) -> Any:
    """The value of the first field that is present, of those in a list or in a text such as "jpg;png"."""
    if isinstance(keys, str) and " " in keys:
        raise AssertionError(f"{keys!r} has a space; separate alternatives by ';' alone")
    for name in _alternatives(keys):
        if name in a:
            return a[name]
    if missing_is_error:
        raise ValueError(f"didn't find {keys!r} among the fields {list(a.keys())}; name one of those")
    return default


def parse_field_spec(fields: Names) -> list[list[str]]:
    """Turns "jpg;png cls" into [["jpg", "png"], ["cls"]]."""
    return [entry.split(";") for entry in (fields.split() if isinstance(fields, str) else fields)]


def _at_positions(functions: Sequence[Function | None], values: Sequence[Any]) -> list[Any]:
    padded = itertools.chain(functions, itertools.repeat(None))
    return [value if f is None else f(value) for value, f in zip(values, padded, strict=False)]


def transform_with(sample: Sequence[Any], transformers: Sequence[Function | None] | None) -> Sequence[Any]:
    """Applies the n-th function to the n-th value. None leaves a value as it is."""
    if not transformers:
        return sample
    require(len(transformers) <= len(sample), f"there are more functions than the sample's {len(sample)} values")
    return _at_positions(transformers, sample)


def _each(data: Items, function: Function, handler: Handler) -> Iterator[Any]:
    """Applies a function to each item. Its exceptions go to the handler, and a result of None is dropped."""
    for item in data:
        try:
            result = function(item)
        except Exception as error:
            if goes_on(handler, error):
                continue
            return
        if result is not None:
            yield result


def _only(data: Items, kinds: type | tuple[type, ...], stage: str) -> Iterator[Any]:
    """An item of the wrong type is a fault of the pipeline, so no handler is asked."""
    for item in data:
        if not isinstance(item, kinds):
            raise AssertionError(f"{stage} cannot take a {type(item).__name__}; check the order of the stages")
        yield item


def _map(data: Items, f: Function, handler: Handler = reraise_exception) -> Iterator[Any]:
    """Applies `f` to each item, and drops those for which it returns None. A dict keeps its "__key__"."""

    def apply(item: Any) -> Any:
        result = f(item)
        if isinstance(result, dict) and isinstance(item, dict):
            result["__key__"] = item.get("__key__")
        return result

    return _each(data, apply, handler)


def _map_dict(data: Items, handler: Handler = reraise_exception, **kw: Function) -> Iterator[Any]:
    """Applies a function to each named field."""
    require(kw and all(callable(f) for f in kw.values()), "map_dict takes functions, as in map_dict(jpg=transform)")

    def apply(sample: dict[str, Any]) -> Any:
        for name, f in kw.items():
            sample[name] = f(sample[name])
        return sample

    return _each(_only(data, dict, "map_dict"), apply, handler)


def _map_tuple(data: Items, *args: Function | None, handler: Handler = reraise_exception) -> Iterator[Any]:
    """Applies the n-th function to the n-th value of each tuple."""
    require(all(f is None or callable(f) for f in args), "map_tuple takes a function or None for each position")
    return _each(_only(data, (list, tuple), "map_tuple"), lambda row: tuple(_at_positions(args, row)), handler)


def _decode(data: Items, *args: Any, handler: Handler = reraise_exception, **kw: Any) -> Iterator[Any]:
    """Decodes each field. It takes image specs and handlers, and the options of `Decoder`."""
    return _each(_only(data, dict, "decode"), autodecode.Decoder(autodecode.as_handlers(args), **kw), handler)


def _to_tuple(
    data: Items,
    *args: Names,
    handler: Handler = reraise_exception,
    missing_is_error: bool = True,
    none_is_error: bool | None = None,
) -> Iterator[Any]:
    """Turns each sample into a tuple of the named fields, as in `to_tuple("jpg;png", "cls")`."""
    fields = args[0].split() if len(args) == 1 and isinstance(args[0], str) and " " in args[0] else args
    refuses_none = missing_is_error if none_is_error is None else none_is_error

    def apply(sample: dict[str, Any]) -> Any:
        row = tuple([getfirst(sample, names, None, missing_is_error) for names in fields])
        for names, value in zip(fields, row, strict=True):
            if value is None and refuses_none:
                raise ValueError(f"the field {names!r} is None; to allow that, pass none_is_error=False")
        return row

    return _each(data, apply, handler)


def _rename(data: Items, handler: Handler = reraise_exception, keep: bool = True, **kw: Names) -> Iterator[Any]:
    """Renames fields, as in `rename(image="jpg;png")`. Without `keep`, all other entries are dropped."""
    old = {name for names in kw.values() for name in _alternatives(names)}

    def apply(sample: dict[str, Any]) -> Any:
        others = {name: value for name, value in sample.items() if name not in old} if keep else {}
        return others | {new: getfirst(sample, names) for new, names in kw.items()}

    return _each(data, apply, handler)


def _select(data: Items, predicate: Function) -> Iterator[Any]:
    """Keeps the items for which the predicate is true."""
    return (item for item in data if predicate(item))


def _rsample(data: Items, p: float = 0.5) -> Iterator[Any]:
    """Keeps each item with probability p, drawn from the module `random`."""
    require(0 <= p <= 1, f"rsample takes a probability from 0 to 1, not {p}")
    return (item for item in data if random.random() < p)


def _associate(data: Items, associator: Any, **kw: object) -> Iterator[Any]:
    """Adds the fields that a function or a dict gives for each sample's key."""
    look_up = associator if callable(associator) else lambda key: associator.get(key, {})
    for sample in data:
        sample.update(look_up(sample["__key__"]))
        yield sample


def pick(buf: list[Any], rng: random.Random) -> Any:
    """Removes a random item from the list, and returns it. The last item takes its place."""
    index = rng.randint(0, len(buf) - 1)
    buf[index], buf[-1] = buf[-1], buf[index]
    return buf.pop()


def _shuffle(
    data: Items,
    bufsize: int = 1000,
    initial: int = 100,
    rng: random.Random | None = None,
    seed: Any = None,
    handler: Handler | None = None,
) -> Iterator[Any]:
    """Shuffles through a buffer. It starts to give items once it holds `initial`, and grows to `bufsize`."""
    require(rng is None or seed is None, "shuffle takes a seed or an rng, not both")
    rng = rng or random.Random(seed)
    items = iter(data)
    buffer: list[Any] = []
    for item in items:
        buffer.append(item)
        if len(buffer) < bufsize:
            buffer += itertools.islice(items, 1)
        if len(buffer) >= min(initial, bufsize):
            yield pick(buffer, rng)
    while buffer:
        yield pick(buffer, rng)


class detshuffle(PipelineStage):
    """As `shuffle`, seeded with `seed` plus the number of the pass."""

    def __init__(self, bufsize: int = 1000, initial: int = 100, seed: int = 0, epoch: int = -1) -> None:
        self.bufsize = bufsize
        self.initial = initial
        self.seed = seed
        self.epoch = epoch

    def run(self, src: Items) -> Iterator[Any]:
        """Shuffles the next pass."""
        self.epoch += 1
        return _shuffle(src, self.bufsize, self.initial, seed=self.seed + self.epoch)


def _matches(field: str, pattern: str) -> bool:
    """The pattern "*.jpg" also matches the field "jpg"."""
    return fnmatch(field, pattern) or fnmatch(f".{field}", pattern)


def _extract_keys(
    source: Items, *patterns: Names, duplicate_is_error: bool = True, ignore_missing: bool = False
) -> Iterator[Any]:
    """Turns each sample into a tuple of the fields that match these wildcards, as in "*.jpg;*.png"."""
    for sample in source:
        row = []
        for wildcards in patterns:
            found = [name for name in sample if any(_matches(name, one) for one in _alternatives(wildcards))]
            if (not found and not ignore_missing) or (len(found) > 1 and duplicate_is_error):
                raise ValueError(f"{wildcards!r} matches {len(found)} of the fields {list(sample)}; it must match one")
            row += [sample[name] for name in found[:1]]
        yield tuple(row)


def _rename_keys(
    source: Items,
    *args: tuple[str, str],
    keep_unselected: bool = False,
    must_match: bool = True,
    duplicate_is_error: bool = True,
    **kw: str,
) -> Iterator[Any]:
    """Renames by wildcards, as in `rename_keys(image="*jpg")`. The last rule that matches a field decides."""
    rules = [*args, *kw.items()][::-1]
    for sample in source:
        renamed: dict[str, Any] = {}
        unused = {pattern for _, pattern in rules}
        for field, value in sample.items():
            base = field.rpartition("/")[2].lower()
            new, pattern = next((rule for rule in rules if fnmatch(base, rule[1])), (None, ""))
            unused.discard(pattern)
            if new is None and keep_unselected:
                renamed[field] = value
            elif new in renamed and duplicate_is_error:
                raise ValueError(f"two of the fields {list(sample)} would be named {new!r}; narrow {pattern!r}")
            elif new is not None:
                renamed.setdefault(new, value)
        if unused and must_match:
            raise ValueError(f"none of the fields {list(sample)} matches {sorted(unused)}; or pass must_match=False")
        yield renamed


def decode_bin(stream: IO[bytes]) -> bytes:
    """For `xdecode`: the bytes as they are."""
    return stream.read()


def decode_text(stream: IO[bytes]) -> str:
    """For `xdecode`: UTF-8 text."""
    return stream.read().decode()


def decode_pickle(stream: IO[bytes]) -> Any:
    """For `xdecode`: a pickle, after `allow_pickle()`."""
    return autodecode.unpickle_loads(stream.read())


default_decoders = [("*.bin", decode_bin), ("*.txt", decode_text), ("*.pyd", decode_pickle)]


def _xdecode(
    source: Items,
    *args: tuple[str, Any],
    must_decode: bool = True,
    defaults: Sequence[tuple[str, Any]] = default_decoders,
    **kw: Any,
) -> Iterator[Any]:
    """Decodes by pairs of a wildcard and a function that reads a stream, or False. The last match decides."""
    rules = [*defaults, *args, *((f"*.{extension}", read) for extension, read in kw.items())][::-1]

    def decoded(field: str, data: Any) -> Any:
        base = field.rpartition("/")[2].lower()
        read = next((read for pattern, read in rules if _matches(base, pattern)), None)
        if read is None and must_decode:
            raise ValueError(f"no decoder matches the field {field!r}; add one, or pass must_decode=False")
        return read(io.BytesIO(data) if isinstance(data, bytes) else data) if read else data

    for sample in source:
        yield {field: data if field.startswith("__") else decoded(field, data) for field, data in sample.items()}


def _info(
    data: Items,
    fmt: str | None = None,
    n: int = 3,
    every: int = -1,
    width: int = 50,
    stream: IO[str] | None = None,
    name: str = "",
) -> Iterator[Any]:
    """Prints the first n samples, and then one of `every` so many, to standard error or `stream`."""
    for count, sample in enumerate(data, 1):
        if count <= n or (every > 0 and count % every == 0):
            fields = [f"--- {name}", *(f"{field} {repr(value)[:width]}" for field, value in sample.items())]
            print("\n".join(fields) if fmt is None else fmt.format(**sample), file=stream or sys.stderr)
        yield sample


def _log_keys(data: Items, logfile: str | None = None) -> Iterator[Any]:
    """Appends a line for each sample to a file, which several workers may share."""
    if not logfile:
        yield from data
        return
    with open(logfile, "a", buffering=1, errors="surrogateescape") as log:
        for index, sample in enumerate(data):
            columns = [index, *(sample.get(name) for name in ("__worker__", "__rank__", "__key__"))]
            log.write("\t".join(str(column) for column in columns) + "\n")
            yield sample


associate = pipelinefilter(_associate)
batched = pipelinefilter(_batched)
decode = pipelinefilter(_decode)
extract_keys = pipelinefilter(_extract_keys)
info = pipelinefilter(_info)
log_keys = pipelinefilter(_log_keys)
map = pipelinefilter(_map)
map_dict = pipelinefilter(_map_dict)
map_tuple = pipelinefilter(_map_tuple)
rename = pipelinefilter(_rename)
rename_keys = pipelinefilter(_rename_keys)
rsample = pipelinefilter(_rsample)
select = pipelinefilter(_select)
shuffle = pipelinefilter(_shuffle)
slice = pipelinefilter(itertools.islice)
to_tuple = pipelinefilter(_to_tuple)
unbatched = pipelinefilter(_unbatched)
unlisted = pipelinefilter(_unlisted)
xdecode = pipelinefilter(_xdecode)

__getattr__ = left_out(__name__, {"tuple2dict dict2tuple": "default_collation_fn", "find_decoder": "xdecode"})
