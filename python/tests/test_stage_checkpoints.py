"""Generators that say when they hold nothing."""

import itertools

import pytest
from support import plain, run

import libwds as wds


def groups(items, rng):
    """Draws before it takes an item, and sets its checkpoint after its output."""
    while group := list(itertools.islice(items, rng.integers(1, 9))):
        yield {"keys": [own["__key__"] for own in group], "draw": rng.random()}
        items.checkpoint()


def echoes(items, rng):
    """Sets its checkpoint before its outputs, of which there may be none."""
    for sample in items:
        items.checkpoint()
        for _ in range(rng.integers(3)):
            yield {"keys": [sample["__key__"]], "draw": rng.random()}


def resumed(pipeline, step, before_resuming=lambda: None, **options):
    first, second = wds.Loader(pipeline, **options), wds.Loader(pipeline, **options)
    items = iter(first)
    for _ in itertools.islice(items, step):
        pass
    second.load_state_dict(first.state_dict())
    expected = list(items)
    before_resuming()
    return plain(list(second)), plain(expected)


@pytest.mark.parametrize("stage", [groups, echoes])
def test_a_resume_from_any_step_gives_the_same_items_and_draws(shards, stage, caplog):
    items = wds.dataset(shards, shuffle=9).stage(stage).uneven_steps()
    draws = [own["draw"] for own in run(items)]
    assert len(set(draws)) == len(draws) > 15
    for pipeline in (items, items.shuffle(4), items.batched(2)):
        for step in range(6):
            found, expected = resumed(pipeline, step, rank=1, world_size=2)
            assert found == expected and not caplog.text


@pytest.mark.parametrize("step", [40, 4000])
def test_the_cost_of_a_resume_does_not_grow_with_the_run(shards, step):
    decoded = []
    samples = wds.dataset(shards, shuffle=9).repeat().map(lambda own: decoded.append(own) or own)
    found, expected = resumed(samples.stage(groups).with_epoch(step + 1), step, decoded.clear)
    assert found == expected and len(found) == 1
    assert len(decoded) <= 3 * 8


def with_header(items):
    yield {"header": True}
    for sample in items:
        yield sample
        items.checkpoint()


def carrying(items):
    """Holds the item that did not fit."""
    group = []
    for sample in items:
        if len(group) == 3:
            yield {"keys": group}
            group = []
            items.checkpoint()
        group.append(sample["__key__"])


@pytest.mark.parametrize("stage", [with_header, carrying])
def test_a_stage_whose_checkpoints_are_false_is_replayed(shards, stage, caplog):
    found, expected = resumed(wds.dataset(shards).stage(stage), 9)
    assert found == expected and "replayed from the start" in caplog.text


def test_a_checkpoint_before_a_promised_output_is_refused(shards):
    def holding(items):
        held = next(items)
        items.checkpoint()
        yield next(items)
        yield held

    with pytest.raises(wds.UsageError, match="holds nothing"):
        run(wds.dataset(shards).stage(holding, keeps_count=True))
