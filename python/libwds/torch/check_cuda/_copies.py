"""Checks the copies to the device."""

import collections
import dataclasses
import itertools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import libwds as wds

from .._loader import Loader

Findings = Iterator[tuple[str, bool | None]]
SAMPLES = 2000
_BATCH, _SHAPE = 50, (64, 256)
_ALONE: dict[str, Any] = {"rank": 0, "world_size": 1}


@dataclasses.dataclass(frozen=True)
class _Nested:
    inner: Any


def write_numbers(folder: str) -> str:
    """Writes shards in which sample n has the class n and an array that is full of n."""
    with wds.ShardWriter(f"{folder}/numbers/%d.tar", max_samples=250) as writer:
        for number in range(SAMPLES):
            writer.write({"__key__": str(number), "cls": number, "npy": np.full(_SHAPE, number, np.int32)})
    return f"{folder}/numbers"


def _sums_on_busy_device(loader: Loader) -> list[list[int]]:
    """Each batch's row sums. On a GPU they are computed late, after the batch has been given back."""
    ballast = torch.ones((2048, 2048) if loader.device.type == "cuda" else (2, 2), device=loader.device)
    sums = []
    for batch in loader.epoch(0):
        for _ in range(8):
            ballast @ ballast
        sums.append(batch["npy"].sum(dim=(1, 2)))
    return [row.tolist() for row in sums]


def check_copies(numbers: str, device: torch.device) -> Findings:
    pinned: list[bool] = []

    def note_pinned(batch: dict[str, Any]) -> dict[str, Any]:
        pinned.append(device.type == "cuda" and torch.from_numpy(batch["npy"]).is_pinned())
        return batch

    batches = wds.dataset(numbers, shuffle=100).decode().batched(_BATCH)
    loader = Loader(batches.map(note_pinned), device=device, **_ALONE)
    loader.load_state_dict(loader.state_dict())
    if device.type == "cuda":
        yield "a length and a state touch no GPU", len(loader) == 40 and not torch.cuda.is_initialized()  # type: ignore[no-untyped-call]
        yield f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}", None
    expected = [(batch["cls"] * np.prod(_SHAPE)).tolist() for batch in wds.Loader(batches, **_ALONE)]
    yield "a busy device gets the same values as NumPy", _sums_on_busy_device(loader) == expected

    nested = batches.map(lambda batch: _Nested(collections.UserDict(rows=collections.deque([batch["npy"]]))))
    moved = next(iter(Loader(nested, device=device, **_ALONE))).inner["rows"][0]
    yield "tensors inside a dataclass, a mapping and a sequence arrive", moved.device.type == device.type
    if device.type == "cuda":
        del moved
        yield "the batches are made in pinned memory", all(pinned)
        yield from _check_memory(batches)
        yield from _check_binding(loader)


def _check_memory(batches: wds.Pipeline) -> Findings:
    before, prefetch = torch.cuda.memory_allocated(), 2
    torch.cuda.reset_peak_memory_stats()
    for _ in Loader(batches.to_tuple("npy"), device="cuda", threads=32, prefetch=prefetch, **_ALONE):
        time.sleep(0.02)
    held = round((torch.cuda.max_memory_allocated() - before) / (_BATCH * np.prod(_SHAPE) * 4))
    yield f"with prefetch={prefetch} and 32 threads, the GPU holds at most {held} batches", held <= prefetch + 4

    reserved = []
    for _ in range(12):
        collections.deque(Loader(batches, device="cuda", **_ALONE), maxlen=0)
        reserved.append(torch.cuda.memory_reserved())
    yield "new loaders use the GPU memory of earlier ones", reserved[-1] <= reserved[1] + (20 << 20)


def _check_binding(loader: Loader) -> Findings:
    if (last := torch.cuda.device_count() - 1) == 0:
        yield "not checked, with one GPU: that each epoch takes the current one", None
        return
    with torch.cuda.device(last):
        found = {batch["npy"].device.index for batch in loader}
    yield "each epoch takes the GPU that is current when it starts", found == {last}


def check_graph(numbers: str) -> Findings:
    made: list[float] = []

    def slowly(batch: dict[str, Any]) -> dict[str, Any]:
        time.sleep(0.25)
        made.append(time.monotonic())
        return batch

    batches = wds.dataset(numbers).decode().batched(_BATCH).map(slowly)
    steps = iter(Loader(batches, device="cuda", threads=4, prefetch=40, **_ALONE))
    first = next(steps)
    rows = first["npy"].clone()
    rows.sum()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        start = time.monotonic()
        total = rows.sum()
        time.sleep(0.8)
        during = sum(moment > start for moment in made)
    yield f"a graph is captured while the loader makes {during} batches", during > 1
    sums = []
    for batch in itertools.chain([first], steps):
        rows.copy_(batch["npy"])
        graph.replay()
        sums.append(total.item())
    yield "its replays get every sample", sum(sums) == sum(range(SAMPLES)) * int(np.prod(_SHAPE))
