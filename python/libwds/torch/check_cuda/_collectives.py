"""Checks the collectives, with one process for each GPU."""

import datetime
import json
import pathlib

import torch
import torch.distributed as dist

import libwds as wds

from .._join import Join
from .._loader import Loader
from ._copies import SAMPLES, Findings

_MOST_RANKS = 4


def check_collectives(numbers: str, device: torch.device, folder: str) -> Findings:
    ranks = min(torch.cuda.device_count(), _MOST_RANKS) if device.type == "cuda" else 2
    yield f"on {ranks} ranks" if ranks > 1 else "on 1 rank, since NCCL needs a GPU for each", None
    torch.multiprocessing.spawn(_run_rank, (ranks, numbers, device.type, folder), ranks)  # type: ignore[attr-defined,no-untyped-call]
    results = [json.loads(pathlib.Path(f"{folder}/rank{rank}.json").read_text()) for rank in range(ranks)]
    for text in results[0]:
        yield text, all(result[text] for result in results)


def _run_rank(rank: int, ranks: int, numbers: str, kind: str, folder: str) -> None:
    if kind == "cuda":
        torch.cuda.set_device(rank)
    results: dict[str, bool | None] = {}
    for number, backend in enumerate(["nccl", "cuda:nccl", None] if kind == "cuda" else ["gloo", None]):
        meeting, timeout = f"file://{folder}/meeting{number}", datetime.timedelta(seconds=60)
        dist.init_process_group(backend, meeting, timeout, ranks, rank)
        results |= {f"{backend or 'no backend named'}: {text}": holds for text, holds in _check_group(numbers, kind)}
        dist.destroy_process_group()
    pathlib.Path(f"{folder}/rank{rank}.json").write_text(json.dumps(results))


def _check_group(numbers: str, kind: str) -> Findings:
    batches = wds.dataset(numbers, shuffle=100, split="shards").fields("cls").decode().batched(64)
    loader = Loader(batches.uneven_steps(), device=kind)
    total = torch.zeros((), dtype=torch.int64, device=kind)
    for step in Join(loader, 0):
        own = step.batch["cls"].sum() * (step.samples > 0)
        dist.all_reduce(own)
        total += own
    sums_hold = wds.sum_metrics({"ranks": 1})["ranks"] == len(wds.gather_states(loader)) == dist.get_world_size()
    yield "Join, sum_metrics and gather_states are right", total.item() == sum(range(SAMPLES)) and sums_hold
    if kind == "cuda":
        steps = iter(Join(loader, 1))
        next(steps)
        torch.cuda._sleep(2_000_000_000)  # type: ignore[no-untyped-call]  # About a second of work.
        dist.all_reduce(total)
        next(steps)
        yield "a step of Join does not wait for the GPU", not torch.cuda.current_stream().query()
        list(steps)
