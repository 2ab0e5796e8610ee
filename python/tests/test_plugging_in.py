"""The less usual ways to use a loader in a framework: each works, or fails with the right way."""

import json
import pickle

import pytest
import torch
import torch.distributed.checkpoint as dcp
from support import ALL, keys, results_of_ranks

import libwds as wds


@pytest.fixture(scope="module")
def ranks(shards, tmp_path_factory):
    return results_of_ranks("plugging_in.py", tmp_path_factory.mktemp("plugging_in"), shards)


def flat(steps):
    return [number for step in steps for number in step]


def test_a_distributed_checkpoint_gives_each_rank_its_own_rest(ranks):
    for rank in ranks:
        assert len(rank["checkpoints"]["pairs"]) == 6
        for name, (left, loaded) in rank["checkpoints"]["pairs"].items():
            assert left == loaded and len(left) > 7, name


def test_a_distributed_checkpoint_takes_another_batch_size_but_no_other_seed(ranks):
    for rank in ranks:
        left, loaded = rank["checkpoints"]["another batch size"]
        assert flat(left) == flat(loaded) and len(loaded[0]) == 5
        assert "another seed" in rank["checkpoints"]["another seed"]


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_state_that_a_distributed_checkpoint_would_take_apart_is_refused_and_otherwise_plain(ranks, shards, tmp_path):
    assert all("the loader itself" in refusal for rank in ranks for refusal in rank["checkpoints"]["flattened"])
    state = wds.Loader(wds.dataset(shards)).state_dict()
    with pytest.raises((wds.UsageError, dcp.CheckpointException), match="the loader itself"):
        dcp.save({"loader": state}, checkpoint_id=tmp_path)
    torch.save(state, tmp_path / "state.pt")
    assert (
        torch.load(tmp_path / "state.pt") == json.loads(json.dumps(state)) == pickle.loads(pickle.dumps(state)) == state
    )


def test_join_runs_on_a_group_whose_collectives_need_a_gpu(ranks):
    assert [rank["gpu group"]["device"] for rank in ranks] == ["cuda", "cuda"]
    assert sorted(flat(ranks[0]["gpu group"]["steps"] + ranks[1]["gpu group"]["steps"])) == ALL


def test_accelerate_can_split_a_whole_dataset_from_the_epoch_that_was_named(ranks, shards):
    whole = wds.Loader(wds.dataset(shards, shuffle=9).fields("cls"))
    for loop, epoch in enumerate((5, 6)):
        steps = zip(*(rank["accelerate"]["dispatched"][loop] for rank in ranks), strict=True)
        assert flat(map(flat, steps))[:101] == keys(whole.epoch(epoch))


def test_accelerate_is_stopped_from_splitting_a_share_again(ranks):
    assert all("libwds.torch.Loader" in rank["accelerate"]["second split"] for rank in ranks)
    assert "libwds.torch.Loader" in ranks[0]["around"]


def test_accelerate_accumulates_to_the_epochs_end_gathers_real_rows_and_skips_batches(ranks):
    for rank in (rank["accelerate"] for rank in ranks):
        assert rank["synced"] == [2, 5, 6] * 2
        assert [sorted(rows) for rows in rank["gathered"]] == [ALL] * 3
        assert rank["rests"][0] == rank["rests"][1] == rank["rests"][2]
    assert "accelerator.num_processes" in ranks[0]["accelerate"]["warnings"][0]


def test_a_script_that_counts_its_own_place_loses_no_epoch_or_is_told_that_it_miscounts(ranks):
    for rank in ranks:
        assert rank["counting"] == [[7, 7], [7, 7], [0, 7, 7], [5, 7]] * 2
        assert "loader.next_epoch" in rank["miscounting"]


def test_lightning_is_refused_ranks_with_uneven_steps_rather_than_hang(ranks):
    assert all("with_epoch" in refusal for rank in ranks for refusal in rank["uneven"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("workers", "size", "drop_last"), [(2, 16, False), (3, 8, False), (3, 8, True), (1, 8, False)])
@pytest.mark.parametrize("is_divided", [True, False])
def test_a_dataloader_that_batches_in_several_workers_has_the_right_length(
    shards, workers, size, drop_last, is_divided
):
    samples = wds.dataset(shards).fields("cls").decode()
    data = wds.torch.Dataset(samples if is_divided else samples.select(bool).with_epoch(101))
    loader = torch.utils.data.DataLoader(data, size, num_workers=workers, drop_last=drop_last)
    assert len(loader) == len(list(loader)) and len(data) == 101


def test_a_spawned_rank_can_use_a_loader_that_was_looked_at_before(shards):
    loader = wds.torch.Loader(wds.dataset(shards, shuffle=9).fields("cls"))
    loader.set_epoch(2)
    next(iter(loader))
    copied = pickle.loads(pickle.dumps(loader))
    copied._options |= {"rank": 1, "world_size": 2}
    assert keys(copied) == keys(wds.Loader(loader.pipeline, rank=1, world_size=2).epoch(2))


def test_the_options_of_a_dataloader_name_what_replaces_them(shards):
    for option, advice in {"batch_size": "batched", "shuffle": "dataset", "num_workers": "processes"}.items():
        with pytest.raises(TypeError, match=advice):
            wds.torch.Loader(wds.dataset(shards), **{option: 2})


def test_transformers_own_trainer_resumes_a_loader_and_refuses_to_lose_its_share(ranks):
    for rank in (rank["transformers"] for rank in ranks):
        assert [left == resumed and len(left) == 5 for left, resumed in rank["resumed"].values()] == [True] * 3
        assert ["libwds.huggingface.Trainer" in refusal for refusal in rank["refusals"]] == [True] * 4


def test_a_dataloader_around_a_loader_or_a_pipeline_names_the_dataset(shards):
    for wrong in (wds.dataset(shards), wds.torch.Loader(wds.dataset(shards))):
        with pytest.raises(TypeError, match=r"libwds\.torch\.Dataset"):
            list(torch.utils.data.DataLoader(wrong))
