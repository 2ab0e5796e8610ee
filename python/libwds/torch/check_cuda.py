"""Checks `Loader(device="cuda")` on a real GPU. It needs only libwds and torch:

python -m libwds.torch.check_cuda
"""

import argparse
import sys
import tempfile
from typing import Any

import numpy as np
import torch

import libwds as wds

from ._loader import Loader

_SAMPLES = 2000


def _write_shards(folder: str) -> None:
    with wds.ShardWriter(f"{folder}/check-%d.tar", max_samples=250) as writer:
        for number in range(_SAMPLES):
            writer.write({"__key__": str(number), "cls": number, "npy": np.full((64, 256), number, np.int32)})


def _run_epoch(loader: Loader, epoch: int) -> list[list[int]]:
    """Returns each batch's row sums. On a GPU they are computed late, after the batch has been given back."""
    ballast = torch.ones((2048, 2048) if loader.device.type == "cuda" else (2, 2), device=loader.device)
    sums = []
    for batch in loader.epoch(epoch):
        for _ in range(8):
            ballast @ ballast
        sums.append(batch["npy"].sum(dim=(1, 2)))
    return [row.tolist() for row in sums]


def check(device: torch.device) -> dict[str, bool]:
    """Runs each check, and says by name which ones hold. On the CPU, only those about the data apply."""
    pinned: list[bool] = []

    def note_pinned(batch: dict[str, Any]) -> dict[str, Any]:
        pinned.append(device.type == "cuda" and torch.from_numpy(batch["npy"]).is_pinned())
        return batch

    with tempfile.TemporaryDirectory() as folder:
        _write_shards(folder)
        batches = wds.dataset(folder, shuffle=100).decode().batched(50).map(note_pinned)
        plain = wds.Loader(batches, rank=0, world_size=1)
        expected = [(batch["cls"] * 64 * 256).tolist() for batch in plain.epoch(0)]
        pinned.clear()
        with Loader(batches, device=device, rank=0, world_size=1) as loader:
            results = {
                "the batches are on the device": next(iter(loader))["npy"].device.type == device.type,
                "a busy device gets the same values as NumPy": _run_epoch(loader, 0) == expected,
                "the state is that of a NumPy loader": loader.state_dict() == plain.state_dict(),
            }
            if device.type == "cuda":
                reserved = torch.cuda.memory_reserved(device)
                for epoch in range(1, 11):
                    _run_epoch(loader, epoch)
                results["the batches are made in pinned memory"] = all(pinned)
                results["the device's memory does not grow"] = torch.cuda.memory_reserved(device) <= 2 * reserved
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=torch.device, default="cuda")
    device = parser.parse_args().device
    if device.type == "cuda" and not torch.cuda.is_available():
        print("torch finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2
    results = check(device)
    for name, holds in results.items():
        print(f"{'ok' if holds else 'FAILED'}: {name}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
