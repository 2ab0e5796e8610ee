"""Lightning and Accelerate on two real processes. programs/frameworks.py does the training."""

import pytest
from support import ALL, results_of_ranks

RUNS = ["lightning", "lightning without a length", "lightning with skips", "accelerate"]


@pytest.fixture(scope="module")
def ranks(shards, tmp_path_factory):
    return results_of_ranks("frameworks.py", tmp_path_factory.mktemp("frameworks"), shards)


@pytest.mark.parametrize("run", RUNS)
def test_each_sample_comes_once_an_epoch_in_a_new_order(ranks, run):
    steps = ranks[0][run]["seen"] + ranks[1][run]["seen"]
    orders = [[number for own, batch in steps if own == epoch for number in batch] for epoch in range(3)]
    expected = [number for number in ALL if "skips" not in run or number % 10 != 3]
    assert [sorted(order) for order in orders] == [expected] * 3 and len({tuple(order) for order in orders}) == 3


@pytest.mark.parametrize("run", RUNS)
def test_the_progress_bar_knows_the_number_of_steps(ranks, run):
    assert len(ranks[0][run]["seen"]) == 3 * 7 and ranks[0][run]["totals"] == ["inf" if "without" in run else "7"]


@pytest.mark.parametrize("run", RUNS)
def test_a_checkpoint_goes_on_with_the_next_batch(ranks, run):
    for rank in ranks:
        assert rank[run]["resumed"]
        for step, rest in rank[run]["resumed"].items():
            assert rest == rank[run]["seen"][int(step) :], step


def test_accelerate_is_stopped_from_splitting_a_dataset_again(ranks):
    assert all("libwds.torch.Loader" in rank["accelerate"]["second split"] for rank in ranks)
