"""Trains with plain DistributedDataParallel and with DataLoaders, as one of two ranks: ddp.py RESULTS SHARDS"""

import json
import multiprocessing
import pathlib
import sys

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import libwds as wds
import libwds.torch


def batches(shards, **options):
    return wds.dataset(shards, shuffle=9, **options).fields("cls").decode().batched(8)


def real(batch):
    return batch["cls"][batch["__mask__"]].tolist()


def mean_loss(model, batch):
    numbers, mask = batch["cls"].double()[:, None] / 100, batch["__mask__"]
    return ((model(numbers) - numbers**2).square()[:, 0] * mask).sum() / mask.sum().clamp(min=1)


def train(steps, parallel=True):
    torch.manual_seed(0)
    model = torch.nn.Linear(1, 1).double()
    optimizer = torch.optim.Adam(model.parameters(), 0.1)
    wrapped = torch.nn.parallel.DistributedDataParallel(model) if parallel else model
    seen = []
    for batch, scale in steps:
        optimizer.zero_grad()
        (mean_loss(wrapped, batch) * scale).backward()
        optimizer.step()
        seen.append(real(batch))
        batch.clear()  # A join must not depend on the trainer's dict.
    state = [value.item() for entry in optimizer.state.values() for value in entry.values()]
    return {"seen": seen, "numbers": [parameter.item() for parameter in model.parameters()] + state}


def joined(loader, **options):
    return train((step.batch, step.scale) for step in wds.torch.Join(loader, 0, **options))


def error_of(action):
    try:
        action()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def through_dataloaders(shards):
    results = {}
    multiprocessing.set_forkserver_preload(["libwds.torch"])
    ways = [(0, None, False)] + [
        (n, way, keep) for n in (1, 3) for way in ("fork", "forkserver", "spawn") for keep in (False, True)
    ]
    for workers, way, persistent in ways:
        dataset = wds.torch.Dataset(batches(shards).map(lambda batch: batch))
        loader = DataLoader(
            dataset, None, num_workers=workers, multiprocessing_context=way, persistent_workers=persistent
        )
        # Each spawned worker takes seconds to start, so those that do not persist run only the second of these epochs.
        first = [real(batch) for batch in loader] if way != "spawn" or persistent else None
        dataset.set_epoch(5)
        fifth = [real(batch) for batch in loader]
        sixth = first and [real(batch) for batch in loader]
        results[f"{workers} {way} {persistent}"] = {"length": len(loader), "epochs": {0: first, 5: fifth, 6: sixth}}
    return results


def through_stateful_dataloader(shards):
    whole, resumed = (StatefulDataLoader(wds.torch.Dataset(batches(shards)), None, num_workers=3) for _ in range(2))
    steps = iter(whole)
    start = [real(next(steps)) for _ in range(2)]
    resumed.load_state_dict(whole.state_dict())
    return {"whole": start + [real(batch) for batch in steps], "resumed": start + [real(batch) for batch in resumed]}


def main(folder, shards):
    made_early = wds.torch.Loader(batches(shards))
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    results = {"even": train((batch, 1) for batch in made_early)}
    resampled = wds.torch.Loader(batches(shards, split="resample").with_epoch(20))
    results["resample"] = train((batch, 1) for batch in resampled)
    results["shards"] = joined(wds.torch.Loader(batches(shards, split="shards")))
    results["until first"] = joined(wds.torch.Loader(batches(shards, split="shards")), until="first")
    results["one shard"] = joined(wds.torch.Loader(batches(f"{shards}/part-0.tar", split="shards")))

    both = [None, None]
    dist.all_gather_object(both, results["shards"]["seen"])
    merged = [torch.tensor(first + second) for first, second in zip(*both, strict=True)]
    results["one process"] = train((({"cls": n, "__mask__": n >= 0}, 1) for n in merged), parallel=False)

    def fails_on_rank_one(batch):
        return 1 / 0 if rank == 1 else batch

    results["failure"] = error_of(lambda: joined(wds.torch.Loader(batches(shards).map(fails_on_rank_one))))
    results["other seeds"] = error_of(lambda: wds.check_agreement(wds.Loader(batches(shards), seed=rank), 0))
    results["metrics"] = wds.sum_metrics({"both": torch.tensor(1.5), f"only {rank}": 1})
    results["states"] = [state["rank"] for state in wds.gather_states(made_early)]
    mesh = init_device_mesh("cpu", (1, 2), mesh_dim_names=("data", "model"))
    results["mesh"] = [wds.Loader(batches(shards), group=mesh[name]).rank[:2] for name in ("data", "model")]
    results["dataloaders"] = through_dataloaders(shards)
    results["stateful"] = through_stateful_dataloader(shards)
    pathlib.Path(folder, f"rank{rank}.json").write_text(json.dumps(results))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
