"""Holds Python's stages to the orders, random numbers and states that the release 22b1d96 gave.

That release wrote testdata/v2/python.jsonl, by running this file as a program.
"""

import json
import pathlib
import tempfile

import numpy as np
import pytest
from support import ROOT, SIZES, write_numbered

import libwds as wds

RECORD = ROOT / "testdata/v2/python.jsonl"


def draw(sample, rng):
    return {"n": sample["cls"] * 100 + int(rng.integers(100)), "tokens": sample["npy"]}


def refuse_some(sample):
    if sample["cls"] % 11 == 0:
        raise wds.DataError("refused")
    return sample


def unchanged(samples):
    yield from samples


def pairs(samples, rng):
    for sample in samples:
        yield from [sample] * int(rng.integers(3))


def runs(folder):
    """Each run's legs: the pipeline, the ranks, and the steps up to the next checkpoint."""

    def source(shards="0..4", **options):
        return wds.dataset(f"{folder}/part-{{{shards}}}.tar", shuffle=6, **options).decode()

    def mixture(**weights):
        sources = {name: source({"a": "0..1", "b": "2..3", "c": "4..4"}[name], streams=4) for name in weights}
        drawn = wds.mix(sources, weights, rule="repeat").map(draw)
        return drawn.batched(wds.global_batch(8), padding=wds.Padding("tokens")).with_epoch(6)

    def batches(samples, size=5):
        return samples.map(draw).fields("n").batched(size)

    def collate(samples):
        return {"n": np.array([sample["n"] for sample in samples])}

    even, uneven = source(split="even", workers=2), source(split="shards", workers=2)
    steady = {
        "map": batches(even),
        "select": batches(even.select(lambda sample, rng: rng.random() < 0.7)).with_epoch(9),
        "flat_map": batches(uneven.flat_map(lambda sample, rng: [sample] * int(rng.integers(3))).shuffle(4)),
        "ratio": batches(even.flat_map(lambda sample: [sample, sample], ratio=2), 9),
        "map_dict": batches(even.map_dict(cls=lambda n, rng: n + 1000 * int(rng.integers(5)))),
        "generator": batches(uneven.stage(pairs).shuffle(4)),
        "generator that keeps the count": batches(even.stage(unchanged, keeps_count=True).shuffle(4)),
        "generator that says nothing": batches(even.stage(unchanged).shuffle(4)).with_epoch(9),
        "collate": even.map(draw).batched(5, collate=collate),
        "listed": batches(even.listed(4).unlisted().shuffle(4)),
        "unbatched": batches(even.fields("cls").batched(4).map(lambda b: b | {"npy": b["cls"]}).unbatched().shuffle(4)),
        "skip": batches(even.map(refuse_some)),
    }
    return {name: [(pipeline, 2, 4), (pipeline, 2, 22)] for name, pipeline in steady.items()} | {
        "added shards": [(batches(source("0..2")), 2, 3), (batches(source()), 2, 4), (batches(source(), 7), 2, 16)],
        "sources": [(mixture(a=3, b=1), 2, 4), (mixture(a=1, b=1, c=2), 3, 5), (mixture(a=1, c=1), 1, 12)],
    }


def run_leg(pipeline, ranks, steps, states, as_in_lightning=False):
    """Returns each rank's real samples, and the states after them. The end of an epoch counts as a step."""
    numbers, saved = [], []
    for rank in range(ranks):
        loader = wds.Loader(pipeline.uneven_steps(), seed=42, rank=rank, world_size=ranks, on_error="skip", threads=2)
        if states and as_in_lightning:
            loader.load_state_dict({"ranks": states})
        elif states:
            loader.continue_from(states)
        epoch = loader.epoch(loader.current_epoch)
        numbers.append([])
        for _ in range(steps):
            if loader.finished:
                epoch = loader.epoch(loader.current_epoch + 1)
            if (batch := next(epoch, None)) is not None:
                numbers[-1] += batch["n"][batch["__mask__"]].tolist()
        saved.append(loader.state_dict())
    return numbers, saved


@pytest.mark.parametrize("name", runs("."))
def test_a_run_gives_the_releases_samples_also_from_its_states(shards, name):
    recorded = [leg for leg in map(json.loads, RECORD.read_text().splitlines()) if leg["name"] == name]
    own_states = old_states = None
    for leg, expected in zip(runs(shards)[name], recorded, strict=True):
        numbers, own_states = run_leg(*leg, own_states)
        assert numbers == expected["samples"]
        assert run_leg(*leg, old_states)[0] == expected["samples"]
        assert run_leg(*leg, old_states, as_in_lightning=True)[0] == expected["samples"]
        old_states = expected["states"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for run_name, legs in runs(write_numbered(pathlib.Path(temporary), SIZES)).items():
            checkpoint = None
            for run_leg_arguments in legs:
                samples, checkpoint = run_leg(*run_leg_arguments, checkpoint)
                print(json.dumps({"name": run_name, "samples": samples, "states": checkpoint}, separators=(",", ":")))
