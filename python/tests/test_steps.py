"""Changing a run's size, and going to a step: continue_from, skip, peek and schedule."""

import itertools
import json

import pytest

import libwds as wds


@pytest.fixture
def folder(tmp_path):
    with wds.ShardWriter(tmp_path / "s-%03d.tar", max_samples=40) as writer:
        for number in range(150):
            writer.write({"__key__": f"k{number:03d}", "cls": number})
    return tmp_path


def labels(batches):
    return [batch["cls"].tolist() for batch in batches]


def doubled(sample):
    return sample | {"cls": 2 * sample["cls"]}


def test_the_default_pipeline_goes_on_at_any_world_size(folder):
    seen, states = [], None
    for world_size, steps in (2, 3), (3, 2), (1, 4), (4, None):
        loaders = [
            wds.Loader(
                wds.dataset(folder, shuffle=10).decode().batched(12 // world_size), rank=r, world_size=world_size
            )
            for r in range(world_size)
        ]
        for loader in loaders:
            if states:
                assert f"world size has changed from {len(states)}" in loader.continue_from(states)[-1]
            seen += itertools.chain(*labels(itertools.islice(loader, steps)))
        assert len({loader.position for loader in loaders}) == 1
        states = [loader.state_dict() for loader in loaders]
    assert sorted(seen) == list(range(150))
    assert loaders[0].length(0) == loaders[0].position


@pytest.mark.parametrize("processes", [0, 1])
def test_skip_and_peek(folder, processes):
    batches = wds.dataset(folder, shuffle=10).decode().map(doubled).batched(5)
    expected = labels(wds.Loader(batches, rank=0, world_size=2).epoch(0))
    other = labels(wds.Loader(batches, rank=1, world_size=2).epoch(2))
    loader = wds.Loader(batches, rank=0, world_size=2, processes=processes)
    assert loader.peek(7, epoch=2, rank=1)["cls"].tolist() == other[7]
    assert loader.skip(3) == 3
    found = []
    for batch in loader:
        found += labels([batch])
        if loader.position == 5:
            assert loader.peek(1)["cls"].tolist() == expected[1]
            assert loader.skip(4) == 4
    assert found == expected[3:5] + expected[9:]
    with pytest.raises(wds.UsageError, match=f"only {len(expected)} steps"):
        loader.peek(len(expected))
    with pytest.raises(wds.UsageError, match="steps cannot be -1"):
        loader.skip(-1)


def test_skip_after_a_break_goes_on_in_that_epoch_unless_one_is_named(folder):
    batches = wds.dataset(folder, shuffle=10).decode().batched(5)
    expected = labels(wds.Loader(batches).epoch(0))
    loader = wds.Loader(batches)
    for _ in loader:
        if loader.position == 5:
            break
    assert loader.peek(4)["cls"].tolist() == expected[4]
    assert loader.skip(3) == 3
    assert labels(itertools.islice(loader, 4)) == expected[8:12]
    loader.set_epoch(0)
    assert loader.skip(2) == 2
    assert labels(loader) == expected[2:]


def test_a_schedule_changes_the_weights(folder):
    sources = {"web": wds.dataset(folder / "s-000.tar"), "code": wds.dataset(folder / "s-001.tar")}
    phases = {1e1: {"code": 1, "web": 0}, 0: {"web": 1, "code": 0}}
    mixed = wds.mix(sources, wds.schedule(phases), rule="repeat").decode().with_epoch(8)
    assert [sample["cls"] // 40 for sample in wds.Loader(mixed, rank=0, world_size=2)] == [0] * 5 + [1] * 3
    with pytest.raises(wds.UsageError, match=r"wds\.schedule"):
        wds.mix(sources, phases, rule="repeat")
    with pytest.raises(wds.UsageError, match="start at 0"):
        wds.mix(sources, wds.schedule({5: {"web": 1, "code": 0}}), rule="repeat")
    with pytest.raises(wds.UsageError, match="whole numbers"):
        wds.schedule({0: [1, 0], 0.5: [0, 1]})
    with pytest.raises(wds.UsageError, match="mix weights"):
        wds.schedule({0: 8, 100: 16})
    with pytest.raises(TypeError, match="size"):
        wds.dataset(folder).batched(wds.schedule(phases))


def test_a_state_in_another_form_is_named(folder):
    loader = wds.Loader(wds.dataset(folder))
    with pytest.raises(wds.DataError, match="parse the JSON first"):
        loader.continue_from(json.dumps(loader.state_dict()))
    with pytest.raises(wds.DataError, match="has keys such as .loader."):
        loader.continue_from({"loader": loader.state_dict()})
