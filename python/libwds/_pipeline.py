"""The description of a stream of shards, samples or batches."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from . import _core
from ._callers import caller
from ._codecs import AnyDecoder, as_decoders
from ._errors import UsageError
from ._functions import Function, name_of
from ._indexes import IndexedDataset
from ._native import Binder, call_text
from ._options import AlignedField, Buckets, GlobalBatch, Padding
from ._shards import Shard

Remainder = Literal["pad", "drop", "keep"]
LastBatch = Literal["keep", "drop"]
Aligned = str | AlignedField | Sequence[str | AlignedField] | Mapping[str, float]
Result = TypeVar("Result")

_ONLY_A_DESCRIPTION = "a pipeline is only a description; use libwds.Loader, or for a DataLoader libwds.torch.Dataset"


class Pipeline:
    """An immutable chain of stages. Start one with `dataset`, `shard_list` or `global_shuffle`.

    Each method returns a longer pipeline. Nothing is read until a `Loader` runs it.

    Samples and batches are dicts, with the entries "__key__", "__url__" and "__mask__" beside their fields. The mask
    is false for padding, which only evens out the ranks, and which batches leave out. A function that has a
    parameter `rng` gets a NumPy generator of its own for each item, so that a resumed run repeats its random numbers.
    """

    def __init__(
        self, before: "Pipeline | None", stage: str, arguments: dict[str, Any], defaults: Mapping[str, Any]
    ) -> None:
        self._before = before
        self._stage = stage
        self._arguments = arguments
        self._defaults = defaults
        # This plan is never run. Building it refuses a wrong call right where the user makes it.
        self._checked: _core.Plan = (before._checked if before else _core.Plan()).then(stage, Binder()(arguments))

    def _then(self, stage: str, **arguments: Any) -> "Pipeline":
        return Pipeline(self, stage, arguments, getattr(Pipeline, stage).__kwdefaults__ or {})

    def _bind(self, bind: Binder) -> _core.Plan:
        if self._before is None:
            return _core.Plan().then(self._stage, bind(self._arguments))
        before = self._before._bind(bind)
        # Functions on shards are also called outside any epoch, to find the length.
        return before.then(self._stage, (bind.without_processes() if before.gives_shards else bind)(self._arguments))

    def __reduce__(self) -> tuple[Any, ...]:
        return Pipeline, (self._before, self._stage, self._arguments, self._defaults)

    def __repr__(self) -> str:
        given = {name: value for name, value in self._arguments.items() if value is not None or name == "stop"}
        own = call_text(self._stage, given, self._defaults)
        return f"{self._before!r}.{own}" if self._before else own

    def __iter__(self) -> Any:
        raise TypeError(_ONLY_A_DESCRIPTION)

    def __len__(self) -> int:
        if caller("transformers.trainer"):  # It would take a TypeError for an unknown length.
            raise UsageError("transformers' own Trainer cannot run a pipeline; use libwds.huggingface.Trainer")
        raise TypeError(_ONLY_A_DESCRIPTION)

    def __bool__(self) -> bool:
        return True

    @property
    def _batch_size(self) -> int | None:
        """The size that the last stage with one was given."""
        size = self._arguments.get("size")
        return size if isinstance(size, int) else self._before._batch_size if self._before else None

    def _functions(self) -> list[Callable[..., Any]]:
        """The user's functions in all stages."""
        given = [
            part
            for value in self._arguments.values()
            for part in (value.values() if isinstance(value, dict) else [value])
        ]
        own = [part.function for part in given if isinstance(part, Function)]
        return (self._before._functions() if self._before else []) + own

    def _has_stage(self, name: str) -> bool:
        return self._stage == name or (self._before is not None and self._before._has_stage(name))

    # Who reads what.

    def split_by_node(self) -> "Pipeline":
        """Gives each rank every n-th item. Step counts may differ between ranks, so train under `Join`."""
        return self._then("split_by_node")

    def split_by_worker(self) -> "Pipeline":
        """Gives each of a rank's `workers` every n-th item."""
        return self._then("split_by_worker")

    def split_evenly(self, *, remainder: Remainder = "pad") -> "Pipeline":
        """Gives each worker of each rank the same number of samples. It needs the shards' counts.

        If the samples do not divide evenly, "pad" adds padding, "drop" leaves a few out, and "keep" lets ranks
        differ by one step.
        """
        return self._then("split_evenly", remainder=remainder)

    def resample(self, weight: Callable[[Shard], float] | None = None) -> "Pipeline":
        """Draws shards without end and with replacement, in proportion to `weight`. Follow it with `with_epoch`."""
        return self._then("resample", weight=plain(weight))

    def replicated(self) -> "Pipeline":
        """Declares that every rank is meant to read everything."""
        return self._then("replicated")

    def uneven_steps(self) -> "Pipeline":
        """Declares that ranks may run different numbers of steps, because the trainer uses `Join`."""
        return self._then("uneven_steps")

    def workers(self, count: int) -> "Pipeline":
        """Runs `count` copies of the stages before it on each rank, and takes one item from each in turn."""
        return self._then("workers", count=count)

    def streams(self, count: int) -> "Pipeline":
        """As `workers`, but `count` is the total over all ranks, so that a job can resume at another world size."""
        return self._then("streams", count=count)

    def named(self, name: str) -> "Pipeline":
        """Names a source of a mixture, so that `Loader.continue_from` finds it when others are added or removed."""
        return self._then("named", name=name)

    # Reading and shuffling.

    def shuffle(self, buffer: int | None = None) -> "Pipeline":
        """Holds `buffer` items, and hands on a random one as each new one arrives. Without it, shuffles all shards."""
        return self._then("shuffle", buffer=buffer)

    def read_samples(
        self,
        *,
        fields: Sequence[str] | None = None,
        rename: Callable[[str], str | None] | None = None,
        allow_missing_end_marker: bool = False,
    ) -> "Pipeline":
        """Reads the samples of each shard.

        If `fields` names any, no others are read. `rename` changes each tar member's name before the members are
        grouped, and leaves the member out by returning None. A tar that stops with no end marker cannot be told from
        one that was cut, so it is an error unless you allow it.
        """
        return self._then(
            "read_samples", fields=fields, rename=plain(rename), allow_missing_end_marker=allow_missing_end_marker
        )

    # One item at a time. These run on the loader's threads, or in its `processes`.

    def fields(self, *names: str | Sequence[str]) -> "Pipeline":
        """Keeps only these fields, and does not read the others.

        "jpg;png" takes either one, and calls it "jpg". A pattern such as "*.jpg" keeps all that match, or none.
        """
        return self._then("fields", names=_flat(names))

    def decode(self, *decoders: AnyDecoder) -> "Pipeline":
        """Decodes each field with the first of `decoders` that applies, or else by its extension.

        Texts, numbers, JSON and arrays need no decoder. Images stay bytes unless you pass a spec such as "rgb8", or a
        crop from `libwds.image`.
        """
        return self._then("decode", decoders=as_decoders(decoders))

    def windows(
        self,
        *decoders: AnyDecoder,
        seconds: float | None = None,
        count: int | None = None,
        start: Literal["random", "beginning", "spread"] = "random",
        step: float | None = None,
        ranges: str | Callable[[dict[str, Any]], Iterable[Any]] | None = None,
        tolerance: float = 1,
    ) -> "Pipeline":
        """In place of `decode`, for long recordings: replaces each sample with windows of so many `seconds`.

        The clips, waveforms and `series` among the decoders all read the same window. Its "__start__" and "__end__"
        are in seconds. Other fields are decoded once, and each window gets a copy.

        Args:
            count: The windows of each sample. Lengths and equal steps survive it. By default there is one, or one for
                each of the `ranges`.
            start: With "spread", they lie evenly from the beginning to the end.
            step: In place of a count, a window starts every so many seconds, until one has reached the end.
            ranges: A field, or a function of the sample's other fields, with a list of (start, end) or of dicts with
                those keys. Each window lies in one, whose index is its "__range__". Without `seconds` it is all of it.
            tolerance: Recordings whose lengths differ by more seconds are an error of their sample.
        """
        if not (ranges is None or isinstance(ranges, str) or callable(ranges)):
            raise TypeError("ranges takes a field or a function; for fixed ones, write ranges=lambda _: [(0, 2)]")
        own = {name: value for name, value in locals().items() if name != "self"}
        own |= {"decoders": as_decoders(decoders), "ranges": ranges if isinstance(ranges, str) else plain(ranges)}
        return self._then("windows", **{"decoders": None} | own)

    def map(self, function: Callable[..., Any]) -> "Pipeline":
        """Replaces each item with `function(item)`, which is usually a dict but may be a tuple or any other value."""
        return self._then("map", function=Function(function))

    def flat_map(self, function: Callable[..., Iterable[Any]], *, ratio: int | None = None) -> "Pipeline":
        """Replaces each item with the items that `function(item)` returns or yields.

        If that is always the same number, give it as `ratio`. Lengths and equal steps then survive this stage.
        """
        return self._then("flat_map", function=Function(function, "list"), ratio=ratio)

    def repeat_each(self, times: int) -> "Pipeline":
        """Gives each sample that many times in a row, and later stages draw other random numbers for each.

        Before `decode`, this is repeated augmentation. Lengths and equal steps survive it.
        """
        return self._then("repeat_each", times=times)

    def rename(self, renames: Mapping[str, str] | None = None, /, **more: str) -> "Pipeline":
        """Renames fields: `rename(image="jpg;png")` turns "jpg" or "png" into "image". Other fields stay."""
        return self._then("rename", renames={**(renames or {}), **more})

    def map_dict(
        self, functions: Mapping[str, Callable[..., Any]] | None = None, /, **more: Callable[..., Any]
    ) -> "Pipeline":
        """Replaces the values of single fields, as in `map_dict(txt=tokenize)`."""
        return self._then(
            "map_dict", functions={name: Function(f) for name, f in {**(functions or {}), **more}.items()}
        )

    def associate(
        self,
        lookup: Callable[..., Mapping[str, Any] | None] | Mapping[str, Mapping[str, Any]] | IndexedDataset,
        *,
        waits: bool = False,
    ) -> "Pipeline":
        """Adds the fields that a function, a dict or an `IndexedDataset` has for each sample's key.

        A key that it lacks is an error of that sample. Set `waits` for a function that waits, as for a database; it
        then runs on threads of its own.
        """
        if isinstance(lookup, IndexedDataset):
            return self._then("associate", lookup=lookup)
        return self._then(
            "associate", lookup=Function(lookup.get if isinstance(lookup, Mapping) else lookup), waits=waits
        )

    def to_tuple(self, *names: str | Sequence[str]) -> "Pipeline":
        """Turns each sample or batch into a tuple of these entries, as in `to_tuple("jpg;png", "cls", "__mask__")`."""
        return self._then("to_tuple", names=_flat(names))

    # Some of the items.

    def select(self, keep: Callable[..., object]) -> "Pipeline":
        """Keeps the items for which `keep(item)` is true."""
        return self._then("select", keep=Function(keep))

    def rsample(self, probability: float) -> "Pipeline":
        """Keeps each item with that probability, and draws anew in each pass."""
        return self._then("rsample", probability=probability)

    def held_out(self, share: float, *, salt: int = 0) -> "Pipeline":
        """Keeps that share of the samples, by a hash of their keys: the same ones in every epoch and under any seed."""
        return self._then("held_out", share=share, salt=salt)

    def not_held_out(self, share: float, *, salt: int = 0) -> "Pipeline":
        """Keeps the samples that `held_out` leaves out."""
        return self._then("not_held_out", share=share, salt=salt)

    def slice(self, *bounds: int | None) -> "Pipeline":
        """Keeps part of each pass. As with `itertools.islice`, pass `stop`, or `start, stop` or `start, stop, step`."""
        part = slice(*bounds)
        return self._then("slice", start=part.start or 0, stop=part.stop, step=1 if part.step is None else part.step)

    # Batches.

    def batched(
        self,
        size: int | GlobalBatch,
        collate: Callable[..., Any] | None = None,
        *,
        padding: Padding | None = None,
        last: LastBatch = "keep",
    ) -> "Pipeline":
        """Makes batches of `size` samples. Numbers and arrays are stacked into NumPy arrays; other values form lists.

        The size is for one rank, unless it is a `global_batch(n)`. With `collate`, a batch is whatever that function
        makes of a list of items. `last` says what becomes of a last batch that is not full.
        """
        return self._then(
            "batched", size=size, collate=None if collate is None else Function(collate), padding=padding, last=last
        )

    def bucketed(
        self,
        bucket_of: Buckets | Callable[[dict[str, Any]], int],
        size: int | GlobalBatch,
        *,
        padding: Padding | None = None,
        last: LastBatch = "keep",
    ) -> "Pipeline":
        """Makes batches of samples from the same bucket, such as `by_length("tokens", [64, 128])`.

        With a `global_batch`, all batches are full, but some hold neighbouring buckets, so give a `padding`.
        """
        rule = bucket_of if isinstance(bucket_of, Buckets) else plain(bucket_of)
        return self._then("bucketed", bucket_of=rule, size=size, padding=padding, last=last)

    def batched_by_tokens(
        self, field: str, tokens: int, *, window: int = 1000, padding: Padding | None = None, axis: int | None = None
    ) -> "Pipeline":
        """Makes padded batches in which the rows times the longest length of the array `field` is at most `tokens`.

        It sorts `window` samples at a time by their length along `axis`, cuts them into batches and shuffles those.
        """
        return self._then("batched_by_tokens", field=field, tokens=tokens, window=window, padding=padding, axis=axis)

    def packed(
        self,
        field: str,
        length: int,
        *,
        separator: float | None = None,
        fill: float = 0,
        last: LastBatch = "keep",
        aligned: Aligned = (),
    ) -> "Pipeline":
        """Joins the one-dimensional arrays in `field` end to end, and cuts them into rows of `length`.

        `separator` is a token to put after each document, and `fill` completes a last row. Each row is a sample that
        also has "<field>.segment", which numbers its documents from 1, and "<field>.position", which numbers the tokens
        of each from 0. Both are 0 for the filling. "<field>.offsets" has 0 and then the end of each document.

        `aligned` names further fields with one value for each token, such as labels, which are packed in the same way.
        Unless they hold booleans, give each a fill, in an `AlignedField` or as in `{"labels": -100}`.
        Other fields are left out, with a warning if they hold sequences.
        """
        return self._then(
            "packed", field=field, length=length, separator=separator, fill=fill, last=last, aligned=_aligned(aligned)
        )

    def packed_samples(
        self,
        field: str | Callable[[dict[str, Any]], int],
        length: int,
        *,
        separator: float | None = None,
        fill: float = 0,
        aligned: Aligned = (),
        window: int = 128,
        length_of: Callable[[dict[str, Any]], int] | None = None,
    ) -> "Pipeline":
        """Fills rows of `length` with whole samples. A longer sample is an error of that sample, and is never cut.

        A row has the fields of a `packed` row. "__keys__", "__urls__" and all other fields are lists with an entry for
        each sample, which is None where it lacks the field. `decode` reaches into them.

        Args:
            field: Holds the tokens. It may also hold each sample's length as a number, or be a function that gives it.
                Then a row has only the lists.
            window: A row is chosen from this many neighbouring samples. No sample waits for more to pass.
            length_of: The room that a sample takes, if that is more than its tokens. A row lists a function's results
                as "__lengths__".
        """
        if callable(field) and length_of:
            raise UsageError("packed_samples() is given two functions for the length; name the field with the tokens")
        return self._then(
            "packed_samples",
            field=None if callable(field) else field,
            length=length,
            separator=separator,
            fill=fill,
            aligned=_aligned(aligned),
            window=window,
            length_of=plain(field if callable(field) else length_of),
        )

    def listed(self, size: int | GlobalBatch, *, last: LastBatch = "keep") -> "Pipeline":
        """Groups `size` items in a list, without collating them."""
        return self._then("listed", size=size, last=last)

    def unlisted(self) -> "Pipeline":
        """Gives the elements of each list."""
        return self._then("unlisted")

    def mixup(
        self,
        pictures: str,
        labels: str,
        classes: int,
        *,
        mixup_alpha: float = 0.8,
        cutmix_alpha: float = 1,
        probability: float = 1,
        cutmix_probability: float = 0.5,
        label_smoothing: float = 0,
    ) -> "Pipeline":
        """Mixes each picture of a batch with the one before it. The labels become float32 shares of each class.

        A batch is mixed with `probability`. It then gets cutmix, which pastes a rectangle, with `cutmix_probability`,
        and otherwise mixup, which blends. Each draws its share from Beta(alpha, alpha), and an alpha of 0 turns it
        off. Padding is neither mixed nor mixed in.
        """
        return self._then("mixup", **{name: value for name, value in locals().items() if name != "self"})

    def unbatched(self) -> "Pipeline":
        """Takes batches apart into samples again."""
        return self._then("unbatched")

    # Epochs.

    def repeat(self, times: int | None = None) -> "Pipeline":
        """Runs the stages before it that many times, or without end. Each pass shuffles anew."""
        return self._then("repeat", times=times)

    def with_epoch(self, items: int) -> "Pipeline":
        """Makes an epoch exactly `items` items at this place, on each rank, however many workers there are.

        After `resample` each epoch draws afresh. Otherwise each goes on where the one before it stopped.
        """
        return self._then("with_epoch", items=items)

    def with_length(self, length: int) -> "Pipeline":
        """Declares what `len(loader)` gives, for progress bars, and changes nothing else."""
        return self._then("with_length", length=length)

    def cached(self, *, draws: Literal["refuse", "keep"] = "refuse") -> "Pipeline":
        """Keeps the first pass in memory and replays it, so put shuffling and augmentation after it.

        A random stage before it is a `UsageError`, since every epoch would repeat its draws, unless `draws` is "keep".
        A shuffle before it is accepted if another follows.
        """
        return self._then("cached", draws=draws)

    # Stages of the user's.

    def compose(self, stages: Callable[["Pipeline"], Result]) -> Result:
        """Applies a reusable run of stages, which is a function from a pipeline to a longer one."""
        return stages(self)

    def stage(
        self,
        function: Callable[..., Iterable[Any]],
        *,
        name: str | None = None,
        keeps_count: bool = False,
        gives: Literal["shards", "samples", "batches"] | None = None,
    ) -> "Pipeline":
        """Adds a generator as a stage. `function(items)` takes an iterator, and yields any number of items.

        It runs on one thread for each worker, never in `processes`. A resume replays it from a recent call of
        `items.checkpoint()`, or else from the start of the pass, so it must take its random numbers from a parameter
        `rng`. A parameter `context` gets a `Context`.

        Padding bypasses it. With `keeps_count` it promises one output for each input, so that lengths and equal steps
        survive it. Set `gives` if it yields another kind of item than it takes. `name` identifies it in a saved state,
        and is the function's name by default.
        """
        own = Function(function, "generator")
        defaults = {"name": name_of(function), "keeps_count": False, "gives": None}
        arguments = {"function": own, "name": name or name_of(function), "keeps_count": keeps_count, "gives": gives}
        return Pipeline(self, "stage", arguments, defaults)


def plain(function: Callable[..., Any] | None) -> Function | None:
    return None if function is None else Function(function, "plain")


def _aligned(given: Aligned) -> tuple[AlignedField, ...]:
    if isinstance(given, Mapping):
        return tuple(AlignedField(name, fill=fill) for name, fill in given.items())
    entries = [given] if isinstance(given, str | AlignedField) else given
    return tuple(AlignedField(entry) if isinstance(entry, str) else entry for entry in entries)


def _flat(names: Iterable[str | Sequence[str]]) -> tuple[str, ...]:
    return tuple(name for entry in names for name in ([entry] if isinstance(entry, str) else entry))
