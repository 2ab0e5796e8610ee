import io
import itertools
import json
import logging
import shutil
import types

import pytest
import torch
from support import ALL, keys, plain, run

import libwds as wds


def test_each_loop_is_the_next_epoch_unless_one_is_named(shards):
    loader = wds.Loader(wds.dataset(shards, shuffle=9).fields("cls").batched(10), seed=1)
    epochs = [keys(loader.epoch(number)) for number in (0, 1, 2, 7)]
    assert len({tuple(order) for order in epochs}) == 4
    loader.set_epoch(0)
    assert [keys(loader), keys(loader)] == epochs[:2]
    next(iter(loader))
    assert keys(batch for _, batch in zip(range(len(loader)), loader, strict=False)) == epochs[2]
    assert loader.next_epoch == 3


def test_the_length_is_known_or_a_type_error(shards, unindexed):
    loader = wds.Loader(wds.dataset(shards).fields("cls").batched(10))
    assert len(loader) == len(loader.epoch(0)) == len(list(loader)) == 11
    for pipeline in wds.dataset(unindexed), wds.dataset(shards).select(bool):
        loader = wds.Loader(pipeline)
        with pytest.raises(TypeError, match="length is unknown"):
            len(loader)
        assert loader and loader.length() is None and len(list(loader)) == len(ALL)


def test_a_state_is_plain_data_that_torch_loads_safely(shards):
    pipeline = wds.dataset(shards, shuffle=9).fields("cls").batched(10)
    loader, resumed = wds.Loader(pipeline, seed=2**64 - 1), wds.Loader(pipeline, seed=2**64 - 1)
    items = loader.epoch(4)
    next(items)
    state, file = loader.state_dict(), io.BytesIO()
    torch.save(state, file)
    assert json.loads(json.dumps(state)) == state
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert (resumed.current_epoch, resumed.position) == (4, 1)
    assert plain(list(resumed)) == plain(list(items))
    with pytest.raises(wds.UsageError, match="another seed"):
        wds.Loader(pipeline).load_state_dict(state)


def test_a_state_from_the_end_of_an_epoch_goes_on_with_the_next(shards, caplog):
    pipeline = wds.dataset(shards, shuffle=9)
    loader, resumed = wds.Loader(pipeline), wds.Loader(pipeline)
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert keys(resumed) == keys(loader.epoch(1)) and caplog.messages == []


def test_a_look_at_the_first_batch_keeps_the_place_that_was_loaded(shards):
    stopped, resumed = wds.Loader(wds.dataset(shards)), wds.Loader(wds.dataset(shards))
    next(itertools.islice(stopped, 9, None))
    resumed.load_state_dict(stopped.state_dict())
    assert keys([next(iter(resumed))]) == [10]
    assert (keys(resumed), keys(resumed)) == (ALL[10:], ALL)


def test_the_rank_comes_from_the_arguments_or_else_the_launcher(shards, monkeypatch):
    monkeypatch.setenv("RANK", "2")
    monkeypatch.setenv("WORLD_SIZE", "3")
    assert wds.discover_rank()[:2] == wds.Loader(wds.dataset(shards)).rank[:2] == (2, 3)
    assert keys(run(wds.dataset(shards), rank=0, world_size=1)) == ALL


def test_a_loader_that_was_used_before_its_rank_was_known_is_refused(shards):
    group = types.SimpleNamespace(rank=0, size=1, sum=lambda values: None)
    loader = wds.Loader(wds.dataset(shards), group=group)
    len(loader)
    group.rank, group.size = 1, 2
    with pytest.raises(wds.UsageError, match="first used as rank 0 of 1, but this process is now rank 1 of 2"):
        list(loader)


@pytest.fixture
def damaged(shards, tmp_path):
    folder = shutil.copytree(shards, tmp_path / "damaged")
    (folder / "part-1.tar").unlink()
    return wds.dataset(folder / "part-{0..4}.tar")


def test_a_skipped_shard_is_counted_and_logged(damaged, caplog):
    with pytest.raises(wds.NotFoundError, match="part-1.tar"):
        run(damaged)
    loader = wds.Loader(damaged, on_error="skip")
    assert keys(loader) == ALL[:31] + ALL[35:]
    assert loader.skipped() == wds.SkipCounts(0, 1, 4, {"read_samples": 1})
    assert [(record.name, record.levelno) for record in caplog.records] == [("libwds", logging.WARNING)]
    with pytest.raises(wds.DataError, match="budget"):
        run(damaged, on_error="skip", skip_budget=wds.SkipBudget(shards=0))


def test_a_handler_decides_for_each_fault_and_may_look_at_the_loader(damaged):
    seen = []

    def handler(fault):
        seen.append((fault.stage, fault.loses_shard, "part-1" in fault.message, loader.state_dict()["epoch"]))
        return "skip"

    loader = wds.Loader(damaged, error_handler=handler)
    assert len(list(loader)) == len(ALL) - 4 and seen == [("read_samples", True, True, 0)]
    with pytest.raises(wds.UsageError, match="use one of fail, skip"):
        run(damaged, error_handler=lambda fault: None)


@pytest.mark.parametrize(
    "stages",
    [
        lambda p: p.to_tuple("cls", "__mask__").batched(10),
        lambda p: p.map(lambda s: (s["cls"], s["__mask__"])).batched(10),
        lambda p: p.batched(10).to_tuple("cls", "__mask__"),
        lambda p: p.batched(10, lambda rows: ([s["cls"] for s in rows], [s["__mask__"] for s in rows])),
    ],
)
def test_padding_for_a_skipped_sample_is_masked_in_tuples_too(shards, stages):
    def refuse_some(sample):
        if sample["cls"] % 5 == 2:
            raise wds.DataError("unlucky")
        return sample

    samples = wds.dataset(shards, split="even").fields("cls").decode().map(refuse_some)
    good = [number for number in ALL if number % 5 != 2]
    for pad_batches in (True, False):
        batches = run(stages(samples), on_error="skip", pad_batches=pad_batches)
        rows = [row for batch in batches for row in zip(*batch, strict=True)]
        assert len(rows) == len(ALL if pad_batches else good)
        assert [number for number, real in rows if real] == good


def test_statistics_name_each_stage(shards):
    loader = wds.Loader(wds.dataset(shards).fields("cls").decode().batched(10), threads=3)
    list(loader)
    stats = loader.stats()
    assert {stage.name: stage.items for stage in stats.stages} == {
        "read_samples": 101,
        "fields": 101,
        "decode": 101,
        "collate": 11,
    }
    assert stats.threads == 3 and stats.pool_cpu_seconds > 0 and stats.queues
