"""What ordinary habits lead to when no option has been set."""

import collections
import dataclasses
import itertools
import random
import signal
import threading
import time

import numpy as np
import pytest
import torch
from PIL import Image
from support import ALL, keys, plain, results_of_ranks, run, write_numbered
from torch.utils.data import DataLoader
from torchvision.transforms import v2

import libwds as wds
import libwds.torch


def on_ranks(pipeline, ranks, **options):
    return [run(pipeline, rank=rank, world_size=ranks, threads=2, **options) for rank in range(ranks)]


@pytest.mark.parametrize("seed", range(25))
def test_a_metric_that_ignores_the_mask_equals_that_of_one_process(tmp_path, seed):
    draw = random.Random(seed)
    sizes = [draw.randint(1, 30) for _ in range(3)]
    samples = wds.dataset(write_numbered(tmp_path, sizes), shuffle=draw.choice([0, 9]), workers=draw.randint(1, 4))
    size, ranks = draw.randint(2, 9), draw.randint(2, 8)
    for batches in (
        samples.decode().to_tuple("cls").batched(size),
        samples.decode().batched(size, lambda rows: ([row["cls"] for row in rows],)),
    ):
        steps = on_ranks(batches, ranks)
        assert len(set(map(len, steps))) == 1
        rows = [int(row) for own in steps for (column,) in own for row in column]
        assert set(rows) == set(range(sum(sizes)))
        assert len(rows) == sum(sizes) or sum(sizes) // ranks < len(steps[0])


def test_a_step_of_padding_has_one_row_and_pad_batches_keeps_the_shape(tmp_path):
    folder = write_numbered(tmp_path, [8, 8, 8, 8])
    batches = wds.dataset(f"{folder}/part-{{0..3}}.tar").fields("cls").decode().batched(4)
    (folder / "part-1.tar").unlink()
    steps = on_ranks(batches, 2, on_error="skip")[0]
    assert [(plain(step["__mask__"]), step.get("__weight__", 1)) for step in steps[1:3]] == [
        ([True] * 4, 1),
        ([False], 0),
    ]
    assert [len(step["cls"]) for step in on_ranks(batches, 2, on_error="skip", pad_batches=True)[0]] == [4] * 4


def test_dataloader_workers_share_single_samples_without_surplus_padding(shards):
    given = []
    for rank in range(4):
        data = wds.torch.Dataset(wds.dataset(shards, shuffle=9).fields("cls"), rank=rank, world_size=4)
        given.append(list(DataLoader(data, batch_size=None, num_workers=2)))
        assert len(given[-1]) == len(data) == 26
    assert sorted(keys(itertools.chain(*given))) == ALL


@pytest.mark.parametrize("keeps_count", [False, True])
def test_padding_bypasses_a_generator(shards, keeps_count):
    def by_length(samples):
        while window := list(itertools.islice(samples, 8)):
            yield from ({"n": sample["cls"]} for sample in sorted(window, key=lambda sample: len(sample["npy"])))

    batches = wds.dataset(shards, shuffle=10).decode().stage(by_length, keeps_count=keeps_count).batched(4)
    steps = on_ranks(batches if keeps_count else batches.uneven_steps(), 4)
    assert sorted(n for own in steps for batch in own for n in batch["n"].tolist()) == ALL


@pytest.mark.parametrize("kind", [wds.Loader, wds.torch.Dataset])
def test_each_loop_is_the_next_epoch_but_a_look_changes_nothing(shards, kind):
    batches = wds.dataset(shards, shuffle=9).fields("cls").batched(4)
    epochs = [keys(wds.Loader(batches).epoch(epoch)) for epoch in range(8)]
    loader = kind(batches)
    for epoch in range(3):
        assert keys([next(iter(loader))]) == epochs[epoch][:4]
        assert keys(itertools.islice(loader, 4)) == epochs[epoch][:16]
    resumed = kind(batches)
    resumed.load_state_dict(loader.state_dict())
    assert keys([next(iter(resumed))]) == epochs[2][16:20]
    assert keys(resumed) == epochs[2][16:]
    resumed.set_epoch(6)
    still_open = iter(resumed)
    next(still_open)
    iter(resumed)
    assert keys(resumed) + keys(resumed) == epochs[6] + epochs[7]

    restarted = kind(batches)
    restarted.load_state_dict(loader.state_dict())
    restarted.set_epoch(0)
    with pytest.raises(wds.UsageError, match="epoch 2, but .*epoch 0.* would repeat data"):
        list(restarted)


@pytest.mark.parametrize("steps_of", [iter, lambda loader: wds.Join(loader, 0)])
def test_a_state_counts_only_what_the_loop_has_received_when_a_signal_arrives(shards, steps_of):
    def interrupt_at_third(batch):
        if batch["__key__"][0] == "8":
            while loader.position < 2:
                time.sleep(0.001)
            waiting.wait()
            time.sleep(0.01)
            signal.pthread_kill(main_thread, signal.SIGUSR1)  # The batch is ready just after the signal.
        return batch

    def stop(*_):
        raise KeyboardInterrupt

    waiting, main_thread = threading.Event(), threading.get_ident()
    loader = wds.torch.Loader(
        wds.dataset(shards).fields("cls").batched(4).map(interrupt_at_third), threads=1, prefetch=1
    )
    received, before = 0, signal.signal(signal.SIGUSR1, stop)
    try:
        with pytest.raises(KeyboardInterrupt):
            for _ in steps_of(loader):
                received += 1
                if received == 2:
                    waiting.set()
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert loader.state_dict()["position"] == received == 2


def load(sample):
    return {"ids": [1], "target": {"boxes": np.ones(2)}, "pil": Image.new("L", (1, 1)), "set": {1}}


def change(sample):
    sample["ids"].append(0)
    sample["target"]["boxes"] *= 2
    sample["pil"].putpixel((0, 0), sample["pil"].getpixel((0, 0)) + 1)
    sample["set"].add(len(sample["set"]) + 1)
    return sample["ids"], sample["target"]["boxes"].tolist(), sample["pil"].getpixel((0, 0)), sample["set"]


def twice(samples):
    for sample in samples:
        yield from (sample, sample)


@pytest.mark.parametrize("processes", [0, 1])
@pytest.mark.parametrize(
    "multiply",
    [
        lambda samples: samples.repeat_each(2),
        lambda samples: samples.flat_map(lambda sample: [sample, dict(sample)]),
        lambda samples: samples.flat_map(lambda sample: [sample] * 2, ratio=2),
        lambda samples: samples.stage(twice),
        lambda samples: samples.cached().repeat(2),
        lambda samples: samples.listed(1).map(lambda rows: rows * 2).unlisted(),
    ],
)
def test_items_that_came_from_one_share_nothing(shards, multiply, processes):
    changed = run(multiply(wds.dataset(shards).slice(5).map(load)).map(change), processes=processes)
    assert changed == [([1, 0], [2, 2], 1, {1, 2})] * 10


@pytest.mark.parametrize("processes", [0, 1])
def test_a_setting_that_changes_between_epochs_holds_from_the_first_sample(shards, processes):
    setting = [0]
    batches = wds.dataset(shards).map(lambda sample: {"setting": setting[0]}).batched(4).with_epoch(9)
    loader = wds.Loader(batches, processes=processes)
    for epoch in range(3):
        setting[0] = epoch
        assert {int(value) for batch in loader for value in batch["setting"]} == {epoch}
        time.sleep(0.02)  # A queue that reads ahead would do so now.


@dataclasses.dataclass
class Holder:
    content: object


@pytest.mark.parametrize(
    "make",
    [
        lambda: Image.new("RGB", (512, 512)),
        lambda: [np.ones(1 << 20, np.uint8)],
        lambda: {"nested": (Holder(collections.UserDict(x=torch.ones(1 << 18))),)},
        lambda: bytearray(1 << 20),
    ],
)
@pytest.mark.parametrize("before", [lambda s: s, lambda s: s.select(lambda sample: int(sample["cls"]) >= 20)])
def test_the_memory_budget_counts_any_object_and_holds_after_a_filter(shards, make, before):
    made = []
    items = before(wds.dataset(shards)).map(lambda sample: made.append(1) or {"x": make()})
    with wds.Loader(items, memory_budget=6 << 20, threads=2).epoch(0) as epoch:
        next(epoch)
        time.sleep(0.1)  # The queues fill up.
        assert len(made) <= 10  # Each is a megabyte.


@pytest.mark.parametrize(
    "drawing",
    [
        lambda photos: photos.shuffle(5),
        lambda photos: photos.decode(wds.image.random_resized_crop("jpg", 8)),
        lambda photos: photos.decode(wds.decoder("jpg", lambda data, rng: 1)),
        lambda photos: photos.map(lambda sample, rng: sample),
        lambda photos: photos.map_dict(jpg=len, cls=lambda value, rng: value),
        lambda photos: photos.decode("rgb8").map_dict(jpg=v2.Compose([v2.ToImage(), v2.ColorJitter(0.5)])),
        lambda photos: photos.stage(lambda samples, rng: samples),
    ],
)
def test_a_cache_refuses_to_replay_random_draws(photos, drawing):
    with pytest.raises(wds.UsageError, match="every epoch would repeat"):
        run(drawing(wds.dataset(photos)).cached())
    assert len(run(drawing(wds.dataset(photos)).cached(draws="keep"))) == 61


def test_a_cache_takes_functions_that_draw_nothing(photos):
    crop, length = wds.image.resize_center_crop("jpg", 8, 8), wds.decoder("cls", len)
    assert len(run(wds.dataset(photos).decode(crop, length).map(dict).map_dict(cls=str).cached())) == 61


def test_a_collate_function_can_refuse_its_batch(shards):
    def collate(samples):
        return {"n": len(samples) // (samples[0]["__key__"] != "10")}

    loader = wds.Loader(wds.dataset(shards).batched(10, collate), on_error="skip", skip_exceptions=ZeroDivisionError)
    assert (sum(batch["n"] for batch in loader), loader.skipped().samples) == (91, 10)


def test_a_torchvision_transform_that_would_ignore_an_array_is_refused(photos):
    pictures = wds.dataset(photos).decode("rgb8")
    with pytest.raises(wds.UsageError, match="would leave this NumPy array as it is"):
        run(pictures.map_dict(jpg=v2.Compose([v2.RandomHorizontalFlip(), v2.ToImage()])))
    assert run(pictures.map_dict(jpg=v2.Compose([v2.ToImage(), v2.CenterCrop(4)])))[0]["jpg"].shape == (3, 4, 4)


def test_results_for_the_whole_job_need_a_process_group(shards, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "4")
    with pytest.raises(wds.UsageError, match="one of 4 ranks, but there is no process group"):
        wds.sum_metrics({"right": 1})
    with pytest.raises(wds.UsageError, match="one of 4 ranks, but the group has 1"):
        wds.gather_states(wds.Loader(wds.dataset(shards)))
    assert len(wds.gather_states(wds.Loader(wds.dataset(shards), rank=0, world_size=1))) == 1


def test_ranks_that_disagree_fail_without_being_asked(shards, tmp_path):
    ranks = results_of_ranks("disagreeing.py", tmp_path, shards)
    for rank in ranks:
        for term in ("seed", "epoch", "pipeline", "position"):
            assert f"GroupError: the ranks disagree on the {term}" in rank[term]
        assert all("disagree on the seed" in rank[way] for way in ("used early", "dataset", "workers"))
        assert rank["agreeing"] == rank["own ranks"] == "no error"
    assert "rank 0 has ended epoch 0, which rank 1 has not begun" in ranks[0]["alone"]
