"""Scores a pool with a small model, keeps the best part, replaces its captions, and trains on that.

    torchrun --nproc-per-node 2 curate.py work/

It draws its own pool: bars that lie or stand, among far more pictures of noise, with captions that say nothing.
The pool's tars are never copied. Kill it at any time and start it again: the scoring goes on where it was.
"""

import argparse
import pathlib
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
import torch.distributed as dist
from torch import nn

import libwds as wds
import libwds.torch

CAPTIONS = ["a bar that lies", "a bar that stands"]
NOISE = len(CAPTIONS)
SIDE = 16
PICTURE = wds.image.resize_center_crop("png", SIDE, SIDE, format="torchl")


def draw(kind: int, random: np.random.Generator) -> np.ndarray:
    picture = random.integers(0, 120, (SIDE, SIDE), np.uint8)
    if kind != NOISE:
        picture[random.integers(SIDE)] = 255
    return np.ascontiguousarray(picture.T if kind == 1 else picture)


def examples(count: int, seed: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Pictures whose kinds are known."""
    random, kinds = np.random.default_rng(seed), torch.arange(count) % 3
    return torch.from_numpy(np.stack([draw(int(kind), random) for kind in kinds])) / 255, kinds


def make_pool(folder: pathlib.Path, size: int) -> None:
    random = np.random.default_rng(0)
    with wds.ShardWriter(folder / "%05d.tar", max_samples=size // 8, overwrite=True) as writer:
        for number, kind in enumerate(random.choice(3, size, p=[0.2, 0.2, 0.6])):
            writer.write({"__key__": f"{number:09d}", "png": draw(kind, random), "txt": f"IMG_{number}"})


def make_model(classes: int) -> nn.Module:
    torch.manual_seed(0)
    features = [nn.Flatten(), nn.Unflatten(1, (1, SIDE, SIDE)), nn.Conv2d(1, 8, 3), nn.ReLU(), nn.AdaptiveMaxPool2d(1)]
    return nn.Sequential(*features, nn.Flatten(), nn.Linear(8, classes))


def make_scorer() -> nn.Module:
    """It stands in for a model that you would download, such as CLIP."""
    scorer, (pictures, kinds) = make_model(3), examples(90, seed=1)
    optimizer = torch.optim.Adam(scorer.parameters(), 0.03)
    for _ in range(100):
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(scorer(pictures), kinds))
        optimizer.step()
    return scorer


def score_pool(work: pathlib.Path) -> None:
    """All ranks call this, and each scores its share of the shards."""
    scorer = make_scorer()

    @torch.no_grad()
    def score(batch: dict[str, Any]) -> dict[str, Any]:
        chances = scorer(torch.from_numpy(batch["png"])).softmax(1)[:, :NOISE]
        return {"score.npy": chances.sum(1), "txt": [CAPTIONS[kind] for kind in chances.argmax(1)]}

    wds.jobs.add_fields(work / "pool", work / "scores", score, prepare=lambda pool: pool.decode(PICTURE).batched(256))


def choose(work: pathlib.Path, share: float) -> None:
    """The scores are small, so one process makes a table of them and decides."""
    batches = wds.Loader(wds.dataset(work / "scores").decode().batched(4096), rank=0, world_size=1)
    table = pa.concat_tables(
        pa.table({"key": batch["__key__"], "score": batch["score.npy"], "caption": batch["txt"]}) for batch in batches
    )
    pq.write_table(table, work / "scores.parquet")

    threshold = pc.quantile(table["score"], 1 - share)[0]
    pool = wds.Shards(work / "pool").with_table(work / "scores.parquet", key="key", columns={"txt": "caption"})
    top = pool.where(pc.field("score") >= threshold)
    top.save(work / "top.view.json")
    print(f"kept {top.count()} of {len(table)} samples", flush=True)


def train(work: pathlib.Path, epochs: int) -> None:
    samples = wds.dataset(work / "top.view.json", shuffle=500).decode(PICTURE).map_dict(txt=CAPTIONS.index)
    loader = wds.torch.Loader(samples.batched(16), seed=42)
    model = make_model(len(CAPTIONS))
    parallel = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for epoch in range(epochs):
        for batch in loader.epoch(epoch):
            optimizer.zero_grad()
            torch.autograd.backward(nn.functional.cross_entropy(parallel(batch["png"]), batch["txt"]))
            optimizer.step()

    pictures, kinds = examples(300, seed=2)
    accuracy = (model(pictures).argmax(1) == kinds)[kinds != NOISE].float().mean()
    print(f"rank {dist.get_rank()}: {len(loader)} steps in each epoch, accuracy {accuracy:.2f}\n", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=pathlib.Path, help="a folder for the pool, the scores and the view")
    parser.add_argument("--size", type=int, default=2000, help="the samples in the pool")
    parser.add_argument("--share", type=float, default=0.3, help="the share of them to keep")
    parser.add_argument("--epochs", type=int, default=5)
    flags = parser.parse_args()

    dist.init_process_group("gloo")
    if dist.get_rank() == 0 and not (flags.work / "scores").exists():
        make_pool(flags.work / "pool", flags.size)
    dist.barrier()
    score_pool(flags.work)
    if dist.get_rank() == 0:
        choose(flags.work, flags.share)
    dist.barrier()
    train(flags.work, flags.epochs)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
