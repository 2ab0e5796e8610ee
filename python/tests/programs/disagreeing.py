"""Makes the usual mistakes, as one of two ranks: disagreeing.py RESULTS SHARDS"""

import datetime
import itertools
import json
import pathlib
import sys

import torch.distributed as dist
from torch.utils.data import DataLoader

import libwds as wds
import libwds.torch

samples = wds.dataset(sys.argv[2], shuffle=9).fields("cls")
batches = samples.batched(8)
rank = wds.discover_rank().rank
early = wds.Loader(batches, seed=rank)
len(early)
dist.init_process_group("gloo")


def at_other_position():
    loader = wds.Loader(batches)
    if rank == 0:
        next(iter(loader))
    loader.load_state_dict(loader.state_dict())
    list(loader)


def agreeing():
    train, validation = wds.Loader(batches), wds.Loader(samples.batched(3))
    if rank == 0:
        next(iter(validation))
    for _ in range(2):
        for _ in itertools.islice(train, 3):
            list(validation)
            dist.barrier()
    for _ in zip(DataLoader(wds.torch.Dataset(batches), batch_size=None, num_workers=2), train, strict=True):
        dist.barrier()


def alone():
    group = dist.new_group(timeout=datetime.timedelta(seconds=2))
    if rank == 0:
        list(wds.Loader(batches, group=group))


mistakes = {
    "seed": lambda: list(wds.Loader(batches, seed=42 + rank)),
    "used early": lambda: list(early),
    "epoch": lambda: list(wds.Loader(batches).epoch(rank)),
    "pipeline": lambda: list(wds.Loader(samples.batched(8 + rank))),
    "position": at_other_position,
    "dataset": lambda: list(DataLoader(wds.torch.Dataset(batches, seed=rank), batch_size=None)),
    "workers": lambda: list(DataLoader(wds.torch.Dataset(batches, seed=rank), batch_size=None, num_workers=2)),
    "own ranks": lambda: list(wds.Loader(batches, seed=rank, rank=rank, world_size=2)),
    "agreeing": agreeing,
    "alone": alone,
}
results = {}
for name, mistake in mistakes.items():
    try:
        mistake()
        results[name] = "no error"
    except wds.Error as error:
        results[name] = f"{type(error).__name__}: {error}"
    dist.barrier()
(pathlib.Path(sys.argv[1]) / f"rank{rank}.json").write_text(json.dumps(results))
dist.destroy_process_group()
