"""What a loader says about its work."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fault:
    """An error that could be skipped, as an `error_handler` gets it."""

    stage: str
    """Where it arose, such as "read_samples" or "decode"."""
    loses_shard: bool
    """Whether skipping it loses the rest of a shard rather than one item."""
    message: str


@dataclass(frozen=True)
class SkipCounts:
    """What an epoch has skipped, up to the last item that the trainer was handed."""

    samples: int
    """Single bad samples."""
    shards: int
    """Shards whose rest was left out."""
    samples_in_shards: int
    """The samples that went with those shards, where their number is known."""
    by_stage: dict[str, int]


@dataclass(frozen=True)
class SourceReport:
    """What one source of a mixture has given to this rank, up to the last item that the trainer was handed."""

    items: int
    """Padding included."""
    amount: int
    """What `mix_by_amount` has counted, or else the same as `items`."""
    passes: float
    """How often it has been read through. A pass that is under way counts by its share, where that is known."""


@dataclass(frozen=True)
class StageStats:
    """The work of one stage."""

    name: str
    items: int
    seconds: float
    """The time in this stage alone, summed over the threads."""
    on_pool: bool
    """Whether more threads would speed it up."""


@dataclass(frozen=True)
class QueueStats:
    """The queue after one stage."""

    name: str
    fill: float
    """The mean share of it that was ready when an item was wanted, from 0 to 1."""
    starved_seconds: float
    """How long its consumer waited."""
    blocked_seconds: float
    """How long its producer waited."""


@dataclass(frozen=True)
class LoaderStats:
    """Where a loader's time has gone since it was made."""

    stages: list[StageStats]
    queues: list[QueueStats]
    threads: int
    wait_seconds: float
    """How long the trainer waited for items."""
    pool_cpu_seconds: float
    """The CPU time of the threads that decode, map and collate."""
    serial_cpu_seconds: float
    """The CPU time of the threads that read, shuffle and merge."""
