"""The starts of pipelines."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from ._errors import UsageError
from ._pipeline import Pipeline, Remainder, plain
from ._shards import AnyShards, Shards

WhenExhausted = Literal["stop", "drop", "repeat"]
Branches = Iterable[Pipeline] | Mapping[str, Pipeline]
Weights = Iterable[float] | Mapping[str, float]


@dataclass(frozen=True)
class Schedule:
    """Weights that change during a run, as `schedule` makes them."""

    phases: Mapping[int, Weights]

    def __repr__(self) -> str:
        return f"schedule({self.phases!r})"


def schedule(phases: Mapping[int, Weights]) -> Schedule:
    """Weights for `mix` or `mix_by_amount` that change, as in `schedule({0: [0.9, 0.1], 1_000_000: [0.5, 0.5]})`.

    Each set of weights holds from its count until the next. The count is of the items that the whole job has mixed
    since the run began, or in `mix_by_amount` of their amount. It is not a number of steps. Use the rule "repeat".
    """
    pairs = phases.items() if isinstance(phases, Mapping) else ()
    if not pairs or not all(isinstance(count, Real) and isinstance(weights, Iterable) for count, weights in pairs):
        raise UsageError("a schedule is a dict from counts to mix weights, such as {0: [0.9, 0.1], 1000: [0.5, 0.5]}")
    if any(count % 1 for count in phases):
        raise UsageError(f"a schedule has the counts {list(phases)}; give whole numbers of items, not shares of a run")
    return Schedule({int(count): phases[count] for count in sorted(phases)})


def dataset(
    shards: AnyShards,
    *,
    shuffle: int = 0,
    split: Literal["automatic", "shards", "even", "resample", "none"] = "automatic",
    remainder: Remainder = "pad",
    workers: int | None = None,
    streams: int | None = None,
    fields: Sequence[str] | None = None,
    rename: Callable[[str], str | None] | None = None,
    allow_missing_end_marker: bool = False,
) -> Pipeline:
    """The usual start of a pipeline: it lists, shuffles and splits the shards, and reads and shuffles their samples.

    Args:
        shards: A path, URL, brace pattern, glob, folder, index or YAML file, or a list of these.
        shuffle: The size of each worker's shuffle buffer, in samples. Any size above 0 also shuffles the shards.
        split: Who reads what. "even" gives all ranks the same number of samples, and needs the shards' counts.
            "shards" gives each rank whole shards, so train under `Join`. "resample" draws shards without end, so add
            `with_epoch`. With "none", every rank reads everything. The default is "shards" on one rank, and "even" on
            several or with `streams`.
        remainder: As in `Pipeline.split_evenly`.
        workers: The readers on each rank, each with its own shards and buffer. They are not processes. The default is
            4, or 1 with neither shuffling nor resampling, which keeps the stored order.
        streams: In place of `workers`, their total over all ranks. With a `global_batch`, the job can then resume
            at any world size up to that number.
        fields: As in `Pipeline.read_samples`, and so are `rename` and `allow_missing_end_marker`.
    """
    if shuffle is True:
        raise TypeError("shuffle is the size of a buffer, not a flag; pass a number of samples, as in shuffle=5000")
    return _start(dataset, locals() | {"shards": Shards(shards), "rename": plain(rename)})


def shard_list(shards: AnyShards) -> Pipeline:
    """The shards themselves, in order, for a pipeline that you build stage by stage."""
    return _start(shard_list, {"shards": Shards(shards)})


def global_shuffle(
    shards: AnyShards,
    *,
    remainder: Remainder = "pad",
    fields: Sequence[str] | None = None,
    rename: Callable[[str], str | None] | None = None,
    allow_missing_end_marker: bool = False,
) -> Pipeline:
    """All samples in one random order that changes in each pass, split evenly among the ranks.

    It needs no buffer, but makes one random read for each sample, so remote shards need an index.
    """
    return _start(global_shuffle, locals() | {"shards": Shards(shards), "rename": plain(rename)})


def mix(
    branches: Branches, weights: Weights | Schedule | None = None, *, rule: WhenExhausted | None = None
) -> Pipeline:
    """Takes each item from a random branch, in proportion to `weights`, or equally if there are none.

    A dict of branches gives them names, as `Pipeline.named` does, and then the weights may be a dict too. A
    `schedule` changes the weights during the run.

    `rule` says what happens when a branch runs out. With "stop" the mixture ends. With "drop" the other branches go
    on. With "repeat" that branch starts its next pass, so add `with_epoch`. A mixture that can end needs a rule,
    unless `with_epoch` follows it. Then the default is "stop": whenever one branch runs out, all start again, and the
    rest of the others is not seen.
    """
    return _start(mix, {"branches": _branches(branches), "weights": _weights(weights, branches), "rule": rule})


def mix_by_amount(
    branches: Branches,
    weights: Weights | Schedule | None,
    amount: str | Callable[[Any], int],
    *,
    rule: WhenExhausted | None = None,
) -> Pipeline:
    """As `mix`, but the weights share out an amount, such as tokens, rather than items.

    The next item comes from the branch that is furthest behind its share. `amount` is a function that gives an item's
    size, or the name of a field, whose length is then taken. The length of a text is its bytes in UTF-8.
    """
    size = amount if isinstance(amount, str) else plain(amount)
    return _start(
        mix_by_amount,
        {"branches": _branches(branches), "weights": _weights(weights, branches), "amount": size, "rule": rule},
    )


def round_robin(branches: Branches, *, rule: WhenExhausted | None = None) -> Pipeline:
    """Takes one item from each branch in turn. `rule` is as in `mix`."""
    return _start(round_robin, {"branches": _branches(branches), "rule": rule})


def concat(branches: Branches) -> Pipeline:
    """Gives all of the first branch, then all of the second, and so on."""
    return _start(concat, {"branches": _branches(branches)})


def _start(function: Any, arguments: dict[str, Any]) -> Pipeline:
    return Pipeline(None, function.__name__, arguments, function.__kwdefaults__ or {})


def _branches(branches: Branches) -> list[Pipeline]:
    given = branches.values() if isinstance(branches, Mapping) else branches
    listed = [] if isinstance(given, Pipeline) else list(given)
    if isinstance(given, Pipeline) or not all(isinstance(branch, Pipeline) for branch in listed):
        raise TypeError("the branches must be a list or a dict of pipelines, such as [wds.dataset(a), wds.dataset(b)]")
    return [branch.named(name) for name, branch in branches.items()] if isinstance(branches, Mapping) else listed


def _weights(weights: Weights | Schedule | None, branches: Branches) -> Any:
    if isinstance(weights, Schedule):
        return Schedule({count: _weights(own, branches) for count, own in weights.phases.items()})
    if not isinstance(weights, Mapping):
        return None if weights is None else list(weights)
    if not isinstance(branches, Mapping) or set(branches) != set(weights):
        advice = "give a dict of branches with exactly those names"
        if isinstance(branches, Mapping):
            advice = f"give one for each of the branches {sorted(branches)}, and 0 to leave one out"
        if all(isinstance(name, Real) for name in weights):
            advice = "pass weights that change through wds.schedule()"
        raise UsageError(f"the weights are for {sorted(weights)}; {advice}")
    return [weights[name] for name in branches]
