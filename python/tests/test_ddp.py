"""Two real processes on Gloo, started by torchrun. programs/ddp.py does the training."""

import pytest
from support import ALL, keys, results_of_ranks

import libwds as wds


@pytest.fixture(scope="module")
def ranks(shards, tmp_path_factory):
    return results_of_ranks("ddp.py", tmp_path_factory.mktemp("ddp"), shards)


def flat(steps):
    return [number for step in steps for number in step]


@pytest.mark.parametrize("run", ["even", "resample", "shards", "until first", "one shard"])
def test_the_ranks_end_with_equal_steps_parameters_and_optimizer_state(ranks, run):
    first, second = (rank[run] for rank in ranks)
    assert len(first["seen"]) == len(second["seen"]) > 0 and first["seen"] != second["seen"]
    assert first["numbers"] == second["numbers"]


@pytest.mark.parametrize(("run", "expected"), [("even", ALL), ("shards", ALL), ("one shard", ALL[:31])])
def test_each_sample_comes_once(ranks, run, expected):
    assert sorted(flat(ranks[0][run]["seen"] + ranks[1][run]["seen"])) == expected


def test_a_join_trains_as_one_process_would(ranks):
    assert any([] in rank["shards"]["seen"] for rank in ranks)
    assert ranks[0]["shards"]["numbers"] == pytest.approx(ranks[0]["one process"]["numbers"], rel=1e-9)
    assert len(ranks[0]["until first"]["seen"]) < len(ranks[0]["shards"]["seen"])


def test_a_failure_or_a_disagreement_stops_both_ranks(ranks):
    assert ranks[1]["failure"] == "ZeroDivisionError: division by zero"
    assert ranks[0]["failure"].startswith("GroupError: rank 1 failed") and "division by zero" in ranks[0]["failure"]
    assert all("disagree on the seed" in rank["other seeds"] for rank in ranks)


def test_metrics_states_and_meshes(ranks):
    for number, rank in enumerate(ranks):
        assert rank["metrics"] == {"both": 3, "only 0": 1, "only 1": 1} and rank["states"] == [0, 1]
        assert rank["mesh"] == [[0, 1], [number, 2]]


def test_every_kind_of_dataloader_gives_the_ranks_own_batches_of_the_right_epoch(ranks, shards):
    for number, rank in enumerate(ranks):
        loader = wds.Loader(wds.dataset(shards, shuffle=9).fields("cls").batched(8), rank=number, world_size=2)
        assert len(rank["dataloaders"]) == 13
        for way, result in rank["dataloaders"].items():
            assert result["length"] == 7 and result["epochs"]["5"], way
            for epoch, steps in result["epochs"].items():
                assert not steps or sorted(steps) == sorted(keys([batch]) for batch in loader.epoch(int(epoch))), way


def test_a_stateful_dataloader_resumes_on_each_rank(ranks):
    assert all(rank["stateful"]["resumed"] == rank["stateful"]["whole"] for rank in ranks)
    assert sorted(flat(ranks[0]["stateful"]["whole"] + ranks[1]["stateful"]["whole"])) == ALL
