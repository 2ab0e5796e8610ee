"""Runs that change their world size, their mixture or their shards."""

import json
import re
import socket

import numpy as np
import pytest
from support import ALL, PROGRAMS, ROOT, finish, keys, plain, run, torchrun, write_numbered

import libwds as wds


def steps_of(pipeline, world_size):
    ranks = [run(pipeline, rank=rank, world_size=world_size, seed=3) for rank in range(world_size)]
    return [sorted(keys(step)) for step in zip(*ranks, strict=True)]


def test_a_global_batch_gives_the_same_steps_and_weights_that_average_to_one(shards):
    batches = wds.dataset(shards, shuffle=5, streams=5).fields("cls").decode().batched(wds.global_batch(10))
    assert "batched(global_batch(10))" in repr(batches)
    assert steps_of(batches, 1) == steps_of(batches, 3) == steps_of(batches, 5)
    firsts = [run(batches.map(dict), rank=rank, world_size=3)[0] for rank in range(3)]
    assert [(len(batch["cls"]), batch["__weight__"]) for batch in firsts] == [(4, 1.2), (4, 1.2), (2, 0.6)]
    loader = wds.Loader(batches.to_tuple("__weight__"), rank=2, world_size=3)
    assert next(iter(loader)) == (0.6,) and loader.weight == 0.6
    assert "__weight__" not in run(wds.dataset(shards).fields("cls").batched(4))[0]


def test_a_changed_mixture_goes_on_where_each_source_was(shards, tmp_path):
    other = write_numbered(tmp_path, [40]) / "part-0.tar"

    def loader(weights, size):
        sources = {"a": shards, "b": other}
        named = {name: wds.dataset(sources[name], shuffle=9).fields("cls") for name in weights}
        return wds.Loader(wds.mix(named, weights, rule="drop").batched(size))

    first = loader({"a": 1}, 4)
    before = [batch for _, batch in zip(range(5), first, strict=False)]
    second = loader({"b": 1, "a": 3}, 6)
    with pytest.raises(wds.UsageError, match=r"the source 'b' has been added.*continue_from"):
        second.load_state_dict(first.state_dict())
    changes = second.continue_from(first.state_dict())
    assert changes == [
        "the source 'b' has been added",
        "the weight of the source 'a' has changed from 1 to 3",
        "the batch size has changed from 4 to 6",
    ]
    peeked = next(iter(second))
    after = list(second)
    assert plain(peeked) == plain(after[0]) and sorted(keys(before + after)) == sorted(ALL + ALL[:40])
    assert second.sources() == {"b": wds.SourceReport(40, 40, 1), "a": wds.SourceReport(101, 101, 1)}
    with pytest.raises(wds.UsageError, match="one for each of the branches"):
        wds.mix({"a": wds.dataset(shards)}, {"c": 1})


@pytest.mark.parametrize("amount", ["tokens", lambda sample: len(sample["tokens"])])
def test_weights_can_count_tokens_and_labels_are_packed_along(shards, amount, caplog):
    def source(token, count):
        return wds.dataset(shards).map(lambda _: {"tokens": [token] * count, "labels": [-token] * count, "other": [0]})

    mixture = wds.mix_by_amount({"short": source(1, 2), "long": source(2, 50)}, None, amount, rule="repeat")
    rows = mixture.packed("tokens", 100, separator=0, aligned=[wds.AlignedField("labels", fill=-100)])
    (batch,) = run(rows.batched(50).with_epoch(1))
    assert abs((batch["tokens"] == 1).sum() - (batch["tokens"] == 2).sum()) <= 50
    assert np.array_equal(batch["labels"], np.where(batch["tokens"] == 0, -100, -batch["tokens"]))
    assert caplog.text.count("leaves out the field 'other'") == 1


def test_folds_and_fixed_ratios_have_lengths_and_equal_steps(shards):
    tripled = (
        wds.dataset(shards, shuffle=5).held_out(0.4).flat_map(lambda sample: [sample] * 3, ratio=3).batched(4, list)
    )
    loaders = [wds.Loader(tripled, rank=rank, world_size=3) for rank in range(3)]
    assert len({len(loader) for loader in loaders}) == 1
    found = keys(sample for loader in loaders for batch in loader for sample in batch)
    assert sorted(found) == sorted(keys(run(wds.dataset(shards).held_out(0.4))) * 3)


def test_ranks_of_a_tensor_parallel_group_get_the_same_batches(shards, tmp_path):
    finish(torchrun(PROGRAMS / "mesh.py", tmp_path, shards, ranks=4))
    ranks = [json.loads((tmp_path / f"rank{rank}.json").read_text()) for rank in range(4)]
    assert ranks[0] == ranks[1] != ranks[2] == ranks[3]
    assert sorted(key for rank in ranks[::2] for step in rank["keys"] for key in step) == ALL
    assert ranks[0]["states"] == [0, 1] and ranks[0]["warnings"] == 0
    assert "both load as rank 1 of 2" in ranks[0]["refusal"]


def test_torchrun_restarts_at_another_size_and_each_sample_comes_once(shards, tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_DISABLE_SHARE_RDZV_TCP_STORE", "1")  # Gloo would find the dead ranks' addresses there.
    with socket.create_server(("127.0.0.1", 0)) as free:
        endpoint = f"--rdzv-endpoint=127.0.0.1:{free.getsockname()[1]}"

    def machine(name, ranks):
        waits = f"--rdzv-conf=is_host={int(name == 'kept')},last_call_timeout=3,keep_alive_interval=2"
        flags = [endpoint, waits, "--nnodes=1:2", "--max-restarts=5", "--rdzv-id=job"]
        return torchrun(PROGRAMS / "restarts.py", tmp_path / "run.json", shards, name, ranks=ranks, flags=flags)

    kept, lost = machine("kept", 2), machine("lost", 1)
    try:
        finish(kept)
    finally:
        lost.terminate()
        lost.communicate()
    saved = json.loads((tmp_path / "run.json").read_text())
    assert saved["sizes"] == [3] * 4 + [2] * 9
    assert sorted(key for step in saved["steps"] for key in step) == ALL
    assert saved["steps"] == steps_of(
        wds.dataset(shards, shuffle=5, streams=4).fields("cls").batched(wds.global_batch(8)), 1
    )


def test_the_pretraining_example_has_one_processs_loss_after_a_change_of_size(shards, tmp_path):
    def pretrain(ranks, *flags):
        sources = ["--source", "a", shards, 3, "--source", "b", shards, 1]
        return finish(
            torchrun(ROOT / "examples/pretrain.py", *sources, "--streams=4", "--length=16", *flags, ranks=ranks)
        )

    def numbers(output):
        return [float(number) for number in re.search(r"step 12: loss (\S+), a (\d+) .*, b (\d+)", output).groups()]

    checkpoint = f"--checkpoint={tmp_path / 'run.pt'}"
    pretrain(3, checkpoint, "--steps=5")
    moved = pretrain(2, checkpoint, "--steps=12")
    assert "the epoch's length has changed from 5 to 12; the world size has changed from 3 to 2" in moved
    assert numbers(moved) == pytest.approx(numbers(pretrain(1, "--steps=12")), rel=1e-5)
    assert numbers(moved)[1] / numbers(moved)[2] == pytest.approx(3, rel=0.1)
