"""Trains a small image classifier with DistributedDataParallel.

    torchrun --nproc-per-node 2 train.py 'shards/train-*.tar' --checkpoint run.pt

Kill it at any time and start it again. It ends with the same parameters as a run that was never disturbed.
"""

import argparse
import hashlib
import os
import pathlib
from typing import Any

import torch
import torch.distributed as dist
from torch import nn
from torchvision.transforms import v2

import libwds as wds
import libwds.torch

# These draw from torch's global generator, which the loader seeds for each sample in its processes.
transform = v2.Compose([v2.RandomCrop(28, padding=1), v2.RandomHorizontalFlip()])


def augment(sample: dict[str, Any]) -> dict[str, Any]:
    sample["png"] = transform(torch.from_numpy(sample["png"])[None])
    return sample


def pictures(shards: str, **options: Any) -> wds.Pipeline:
    return (
        wds.dataset(shards, **options)
        .fields("png;jpg", "cls")
        .decode(wds.image.resize_center_crop("png", 28, 28, format="l"))
    )


def make_model() -> nn.Module:
    halve = [nn.Conv2d(1, 16, 3, 2, 1), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU()]
    return nn.Sequential(*halve, nn.Flatten(), nn.Linear(32 * 7 * 7, 10))


@torch.no_grad()
def accuracy(model: nn.Module, shards: str, device: torch.device) -> float:
    """Every rank takes a share, and the sums make the result exactly that of one process."""
    counts = {"right": 0, "all": 0}
    for batch in wds.torch.Loader(pictures(shards).batched(500), device=device):
        counts["right"] += int((model(batch["png"][:, None]).argmax(1) == batch["cls"]).sum())
        counts["all"] += len(batch["cls"])
    totals = wds.sum_metrics(counts)
    return totals["right"] / totals["all"]


def save(path: pathlib.Path, model: nn.Module, optimizer: torch.optim.Optimizer, loader: wds.Loader) -> None:
    """One file, replaced atomically, holds the model, the optimizer and every rank's place in the data."""
    states = wds.gather_states(loader)
    if dist.get_rank() == 0:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "loader": states}, f"{path}.part")
        os.replace(f"{path}.part", path)


def train(flags: argparse.Namespace, device: torch.device) -> None:
    batches = pictures(flags.shards, shuffle=1000, split=flags.split).map(augment).batched(flags.batch)
    if flags.split == "resample":
        batches = batches.with_epoch(flags.steps)
    loader = wds.torch.Loader(batches, seed=42, processes=flags.processes, device=device)

    torch.manual_seed(0)
    model = make_model().to(device)
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    if flags.checkpoint and flags.checkpoint.exists():
        saved = torch.load(flags.checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
    parallel = nn.parallel.DistributedDataParallel(model)

    steps = 0
    for epoch in range(loader.current_epoch, flags.epochs):
        # Whole shards need the join. With the other splits, it only weights the ranks by their real samples.
        for step in wds.torch.Join(loader, epoch):
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(parallel(step.batch["png"]), step.batch["cls"])
            torch.autograd.backward(loss * step.scale)
            optimizer.step()
            steps += 1
            if flags.checkpoint and steps % flags.save_every == 0:
                save(flags.checkpoint, model, optimizer, loader)

    parameters = nn.utils.parameters_to_vector(model.parameters()).detach().cpu().numpy()
    result = f"rank {dist.get_rank()}: {steps} steps, parameter hash {hashlib.sha256(parameters).hexdigest()[:16]}"
    if flags.test:
        result += f", test accuracy {accuracy(model, flags.test, device):.1%}"
    print(result + "\n", end="", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shards", help="shards with a picture and a cls field from 0 to 9")
    parser.add_argument("--test", help="shards to measure the accuracy on")
    parser.add_argument("--split", choices=["even", "shards", "resample"], default="even", help="who reads what")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--steps", type=int, default=500, help="the steps in an epoch, when resampling")
    parser.add_argument("--batch", type=int, default=64, help="the batch size on each rank")
    parser.add_argument("--processes", type=int, default=1, help="processes on each rank that run the transform")
    parser.add_argument("--checkpoint", type=pathlib.Path, help="a file to save to, and to go on from if it exists")
    parser.add_argument("--save-every", type=int, default=200, help="the steps between checkpoints")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    flags = parser.parse_args()

    if flags.device == "cuda":
        torch.cuda.set_device(wds.discover_rank().local_rank)
    dist.init_process_group("nccl" if flags.device == "cuda" else "gloo")
    train(flags, torch.device(flags.device))
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
