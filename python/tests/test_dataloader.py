import copy
import itertools
import time

import numpy as np
import pytest
import torch
from support import ALL, keys, plain
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import libwds as wds
import libwds.torch

pytestmark = pytest.mark.filterwarnings(
    "ignore:This DataLoader will create", "ignore:.*multi-threaded", "ignore:'set_vital'"
)


def labels(shards, **options):
    return wds.dataset(shards, shuffle=9, **options).fields("cls").decode()


def test_the_loader_gives_tensors_that_share_the_memory(shards):
    addresses = []

    def note_address(batch):
        addresses.append(batch["cls"].ctypes.data)
        return batch | {"nested": [np.arange(3)[::-1], "text"]}

    batch = next(iter(wds.torch.Loader(labels(shards).batched(4).map(note_address))))
    assert batch["cls"].data_ptr() in addresses and batch["__mask__"].dtype == torch.bool
    assert isinstance(batch["nested"][0], torch.Tensor) and plain(batch["nested"]) == [[2, 1, 0], "text"]


def test_batches_reach_another_device_with_the_same_state(shards):
    pipeline = labels(shards).batched(4)
    on_host, on_device = wds.torch.Loader(pipeline), wds.torch.Loader(pipeline, device="meta")
    for expected, batch in zip(on_host, on_device, strict=True):
        assert batch["cls"].is_meta and batch["__key__"] == expected["__key__"]
        assert on_device.state_dict() == on_host.state_dict()


def test_batches_are_made_in_the_memory_that_an_allocator_gives(photos):
    blocks = []

    def allocate(size):
        blocks.append(torch.empty(size, dtype=torch.uint8))
        return blocks[-1], blocks[-1].data_ptr()

    loader = wds.Loader(wds.dataset(photos).decode(wds.image.random_resized_crop("jpg", 8)).batched(4))
    loader._options["batch_memory"] = allocate  # This is how pinned memory reaches the engine.
    addresses = {batch[field].ctypes.data for batch in loader for field in ("jpg", "cls")}
    assert addresses <= {block.data_ptr() for block in blocks}


def through(dataset, workers, loader=DataLoader, **options):
    return loader(dataset, batch_size=None, num_workers=workers, **options)


def with_worker(batch):
    worker = torch.utils.data.get_worker_info()
    return batch | {"worker": worker.id if worker else 0}


@pytest.mark.parametrize(
    ("pipeline", "busy_workers"),
    [
        (lambda indexed, unindexed: labels(indexed).batched(8), 3),
        (lambda indexed, unindexed: labels(indexed, split="even").batched(8).with_epoch(5), 3),
        (lambda indexed, unindexed: labels(indexed).repeat(20).batched(800), 3),
        (lambda indexed, unindexed: wds.global_shuffle(indexed).fields("cls").batched(8), 3),
        (lambda indexed, unindexed: labels(unindexed).batched(8), 3),
        (lambda indexed, unindexed: labels(indexed, workers=1).select(lambda s: s["cls"] % 3).batched(8), 3),
        (lambda indexed, unindexed: wds.concat([labels(unindexed), labels(indexed)]).batched(8), 3),
        (lambda indexed, unindexed: labels(unindexed).batched(8).with_epoch(5), 1),
        (lambda indexed, unindexed: labels(unindexed).slice(30).batched(8), 1),
        (lambda indexed, unindexed: labels(unindexed).batched(8).with_length(13), 1),
    ],
)
def test_workers_share_the_ranks_samples_and_keep_its_length(shards, unindexed, pipeline, busy_workers):
    batches = pipeline(shards, unindexed).map(with_worker)
    alone, shared = wds.Loader(batches), through(wds.torch.Dataset(batches), 3)
    for epoch in range(2):
        found = list(shared)
        assert sorted(keys(found)) == sorted(keys(alone.epoch(epoch)))
        assert len({batch["worker"] for batch in found}) == busy_workers
        assert alone.length() is None or len(shared) == len(found)


@pytest.mark.parametrize("workers", [0, 1, 3, 5])
def test_with_epoch_counts_for_the_rank_when_resampling(unindexed, workers):
    samples = labels(unindexed, split="resample").map(lambda sample, rng: sample | {"draw": rng.random()})
    for batches, sizes in (
        (samples.with_epoch(30).batched(8), [6, 8, 8, 8]),
        (samples.batched(8).with_epoch(7), [8] * 7),
    ):
        loader = through(wds.torch.Dataset(batches), workers)
        found = list(loader)
        assert sorted(len(batch["cls"]) for batch in found) == sizes and len(loader) == len(sizes)
        assert len({draw for batch in found for draw in batch["draw"].tolist()}) == sum(sizes)


def test_an_epoch_counts_even_if_it_is_left_early_or_the_workers_change(shards):
    pipeline = labels(shards).batched(8)
    dataset = wds.torch.Dataset(pipeline)
    for epoch, workers in enumerate([3, 3, 0, 1, 0, 3]):
        torch.manual_seed(0)  # The DataLoader's own seed then repeats.
        first, _ = itertools.islice(through(dataset, workers), 2)
        assert keys([first]) == keys([next(wds.Loader(pipeline).epoch(epoch))])


def test_a_worker_that_starts_late_still_runs_the_epoch_of_the_others(shards):
    def start_late(worker):
        time.sleep(worker / 2)

    pipeline = labels(shards).batched(8)
    loader = through(wds.torch.Dataset(pipeline), 2, persistent_workers=True, worker_init_fn=start_late)
    next(iter(loader))
    assert sorted(keys([batch]) for batch in loader) == sorted(keys([batch]) for batch in wds.Loader(pipeline).epoch(1))


def test_a_state_that_the_trainer_loads_is_used_once(shards):
    pipeline = labels(shards).batched(8)
    saved, resumed = wds.torch.Dataset(pipeline), wds.torch.Dataset(pipeline)
    first = next(iter(saved))
    resumed.load_state_dict(saved.state_dict())
    assert keys([first, *through(resumed, 1), *through(resumed, 1)]) == [
        key for n in (0, 1) for key in keys(wds.Loader(pipeline).epoch(n))
    ]
    with pytest.raises(wds.UsageError, match="StatefulDataLoader"):
        resumed.state_dict()


def test_a_dataloaders_worker_can_have_processes_of_its_own(shards):
    assert sorted(keys(through(wds.torch.Dataset(labels(shards).map(dict).batched(8), processes=1), 2))) == ALL


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (1, False), (3, False), (3, True)])
@pytest.mark.parametrize("kind", ["ranges", "shards", "resampled"])
def test_a_stateful_dataloader_goes_on_with_the_next_batch(shards, unindexed, workers, persistent, kind):
    samples = labels(shards if kind == "ranges" else unindexed, split="resample" if kind == "resampled" else "shards")
    batches = samples.map(lambda sample, rng: sample | {"draw": rng.random()}).batched(8)

    def make():
        dataset = wds.torch.Dataset(batches.with_epoch(13) if kind == "resampled" else batches)
        return through(dataset, workers, StatefulDataLoader, persistent_workers=persistent)

    loader, whole, states = make(), [], []
    for _ in range(3):
        for batch in loader:
            whole.append(plain(batch))
            states.append(copy.deepcopy(loader.state_dict()))
        states[-1] = copy.deepcopy(loader.state_dict())  # This one is from after the loop.
    ends = [step for step, state in enumerate(states) if state["_iterator_finished"]]
    for step in 0, ends[0] - 1, ends[0], ends[0] + 5:
        resumed = make()
        resumed.load_state_dict(states[step])
        rest = itertools.chain.from_iterable(itertools.repeat(resumed))
        assert plain(list(itertools.islice(rest, 15))) == whole[step + 1 : step + 16]
