"""One conformance test for every framework, on real processes. programs/frameworks has each one's usual recipe.

By default the lives of a run share their processes, and an exception ends each. With `--every-kill`, as in
`./dev frameworks`, each life has processes of its own and ends by SIGKILL.
"""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import ALL, PROGRAMS, SIZES, torchrun, write_numbered

# Each has a recipe, and says whether it starts its own ranks.
FRAMEWORKS = {
    "DDP": ("ddp", False),
    "FSDP2": ("fsdp2", False),
    "Lightning": ("lightning", True),
    "Lightning under torchrun": ("lightning", False),
    "Fabric": ("fabric", True),
    "Accelerate": ("accelerate", False),
    "Trainer": ("trainer", False),
}
# Each has what the job is told, and how many steps that checkpoint holds. An epoch has 7 steps on two ranks.
CHECKPOINTS = {"mid-epoch": (10, 10), "last step": (14, 14), "epoch's end": ("epoch's end", 14)}
LENGTHS = ["with a length", "without a length"]


class Runs:
    def __init__(self, framework, folder, kills):
        self.recipe, self.starts_ranks = FRAMEWORKS[framework]
        self.folder = folder
        for part, sizes in (("train", SIZES), ("val", [11, 5, 21])):
            (folder / part).mkdir()
            write_numbered(folder / part, sizes)
        on_two, on_three = [], []
        for length in LENGTHS:
            common = {"folder": str(folder), "has_length": length == "with a length"}
            on_two.append(common | {"name": f"{length}, whole"})
            for place, (save_at, _) in CHECKPOINTS.items():
                name = f"{length}, {place}"
                dies = "SIGKILL" if kills(length, place) else "exception"
                on_two.append(common | {"name": name, "save_at": save_at, "dies": dies})
                on_two.append(common | {"name": f"{name}, on 2", "resume": name})
                on_three.append(common | {"name": f"{name}, on 3", "resume": name})
        while on_two:
            count = next((n + 1 for n, life in enumerate(on_two) if life.get("dies") == "SIGKILL"), len(on_two))
            self.launch(2, on_two[:count])
            del on_two[:count]
        self.launch(3, on_three)

    def launch(self, ranks, lives):
        arguments = [PROGRAMS / "frameworks" / "main.py", self.recipe, json.dumps(lives)]
        variables = {"DEVICES": str(ranks), "HF_HUB_OFFLINE": "1"}
        if self.starts_ranks:
            variables |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = subprocess.Popen([sys.executable, *arguments], env=os.environ | variables, **pipes)
        else:
            process = torchrun(*arguments, ranks=ranks, variables=variables)
        try:
            errors = process.communicate(timeout=300)[1]
        finally:
            process.terminate()
        is_killed = lives[-1].get("dies") == "SIGKILL"
        assert (process.returncode == -9 or "SIGKILL" in errors) if is_killed else process.returncode == 0, errors
        assert "libwds" not in errors.replace("/libwds/", "") and "ambiguous" not in errors, errors

    def events(self, name):
        """Each rank's events in that life."""
        files = sorted(path for path in self.folder.glob("*.jsonl") if path.name.startswith(f"{name}.rank"))
        return [[json.loads(line) for line in file.read_text().splitlines()] for file in files]

    def steps(self, name):
        return [[event["step"] for event in rank if "step" in event] for rank in self.events(name)]

    def epochs(self, name):
        """The samples of all ranks, from one validation to the next."""
        ranks = self.events(name)
        assert len({len(rank) for rank in ranks}) == 1
        groups = itertools.groupby(zip(*ranks, strict=True), lambda events: "step" in events[0])
        return [[n for step in steps for event in step for n in event["step"]] for trains, steps in groups if trains]


@pytest.fixture(scope="module", params=FRAMEWORKS)
def runs(request, tmp_path_factory):
    def kills(length, place):
        is_quick = (request.param, length, place) == ("DDP", "with a length", "mid-epoch")
        return is_quick or request.config.getoption("--every-kill")

    return Runs(request.param, tmp_path_factory.mktemp("frameworks"), kills)


each_length = pytest.mark.parametrize("length", LENGTHS)
each_checkpoint = pytest.mark.parametrize("place", CHECKPOINTS)


@each_length
def test_each_sample_comes_once_in_each_of_three_epochs_in_a_new_order(runs, length):
    epochs = runs.epochs(f"{length}, whole")
    assert [sorted(epoch) for epoch in epochs] == [ALL] * 3
    assert len({tuple(epoch) for epoch in epochs}) == 3


@each_length
@pytest.mark.parametrize("life", ["whole", "mid-epoch, on 3"])
def test_evaluating_and_predicting_37_samples_gives_the_result_of_one_process(runs, length, life):
    ranks = runs.events(f"{length}, {life}")
    *weights, bias = ranks[0][-1]["parameters"]
    numbers = np.arange(37)
    expected = np.stack([numbers / 100, numbers % 3], axis=1) @ weights + bias
    predictions = sorted(pair for rank in ranks for pair in rank[-1]["predictions"])
    assert [number for number, _ in predictions] == list(numbers)
    assert [value for _, value in predictions] == pytest.approx(expected, abs=1e-5)
    loss = pytest.approx(np.mean((expected - numbers % 5) ** 2), rel=1e-5)
    assert all(rank[-1]["loss"] == loss and rank[-2]["validation"] == loss for rank in ranks)


@each_length
@each_checkpoint
def test_a_run_that_dies_goes_on_with_no_replay_and_ends_with_the_same_parameters(runs, length, place):
    name, saved = f"{length}, {place}", CHECKPOINTS[place][1]
    whole = runs.steps(f"{length}, whole")
    assert runs.steps(name) == [rank[: saved + 1] for rank in whole]
    assert runs.steps(f"{name}, on 2") == [rank[saved:] for rank in whole]
    assert runs.events(f"{name}, on 2")[0][-1]["parameters"] == runs.events(f"{length}, whole")[0][-1]["parameters"]


@each_length
@each_checkpoint
def test_on_three_processes_it_goes_on_with_each_sample_once(runs, length, place):
    name, saved = f"{length}, {place}", CHECKPOINTS[place][1]
    begun = [number for rank in runs.steps(name) for step in rank[saved // 7 * 7 : saved] for number in step]
    first, *later = runs.epochs(f"{name}, on 3")
    assert len(runs.steps(f"{name}, on 3")) == 3
    assert [sorted(epoch) for epoch in [begun + first, *later]] == [ALL] * (3 - saved // 7)
