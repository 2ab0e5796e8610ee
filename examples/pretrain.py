"""Pretrains a tiny language model on a mixture of text shards, whose samples have a "txt" field.

    torchrun --nproc-per-node 4 pretrain.py --source web web/ 0.8 --source code code/ 0.2 --checkpoint run.pt

Stop it at any time, and start it again on any number of ranks up to --streams. It goes on with the same steps. You may
also change the weights, the sources, their shards, --batch or --steps, and each source goes on where it was.
"""

import argparse
import os
import pathlib
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

import libwds as wds
import libwds.torch

END = 256  # The tokens are the text's bytes, and this one after each document.


def tokenize(sample: dict[str, Any]) -> dict[str, Any]:
    return {"tokens": np.frombuffer(sample["txt"], np.uint8).astype(np.int64)}


def make_loader(flags: argparse.Namespace) -> wds.Loader:
    sources = {
        name: wds.dataset(shards, shuffle=100, streams=flags.streams).fields("txt").map(tokenize)
        for name, shards, _ in flags.source
    }
    weights = {name: float(weight) for name, _, weight in flags.source}
    rows = wds.mix_by_amount(sources, weights, "tokens", rule="repeat").packed("tokens", flags.length, separator=END)
    return wds.torch.Loader(rows.batched(wds.global_batch(flags.batch)).with_epoch(flags.steps), seed=42)


def mean_loss(model: nn.Module, batch: dict[str, Any]) -> torch.Tensor:
    """The mean over all tokens. The filling that stands for a lost document has a loss of zero."""
    tokens: torch.Tensor = batch["tokens"]
    losses = nn.functional.cross_entropy(model(tokens[:, :-1]).transpose(1, 2), tokens[:, 1:], reduction="none")
    loss: torch.Tensor = (losses * (batch["tokens.segment"][:, 1:] > 0)).mean()
    return loss


def report(loader: wds.Loader, loss: float) -> None:
    sources = loader.sources()
    totals = wds.sum_metrics({"/loss": loss} | {name: source.amount for name, source in sources.items()})
    if dist.get_rank() == 0:
        given = [
            f"{name} {totals[name]:.0f} tokens ({source.passes:.2f} passes on rank 0)"
            for name, source in sources.items()
        ]
        print(f"step {loader.position}: loss {totals['/loss']:.6f}, {', '.join(given)}", flush=True)


def save(path: pathlib.Path, model: nn.Module, optimizer: torch.optim.Optimizer, loader: wds.Loader) -> None:
    states = wds.gather_states(loader)
    if dist.get_rank() == 0:
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "loader": states}, f"{path}.part")
        os.replace(f"{path}.part", path)


def train(flags: argparse.Namespace) -> None:
    loader = make_loader(flags)
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(END + 1, 32), nn.Linear(32, END + 1))  # It predicts from one token.
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    if flags.checkpoint and flags.checkpoint.exists():
        saved = torch.load(flags.checkpoint, weights_only=True)
        model.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        changes = loader.continue_from(saved["loader"])
        if dist.get_rank() == 0:
            print(f"going on at step {loader.position}", *changes, sep="; ", flush=True)
    parallel = nn.parallel.DistributedDataParallel(model)

    wds.check_agreement(loader, 0)
    for batch in loader.epoch(0):
        optimizer.zero_grad()
        loss = mean_loss(parallel, batch) * batch["__weight__"]  # The ranks' batches may differ in size.
        torch.autograd.backward(loss)
        optimizer.step()
        if loader.position % flags.save_every == 0 or loader.position == flags.steps:
            report(loader, loss.item() / dist.get_world_size())
            if flags.checkpoint:
                save(flags.checkpoint, model, optimizer, loader)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--source", nargs=3, action="append", required=True, metavar=("NAME", "SHARDS", "WEIGHT"))
    parser.add_argument("--streams", type=int, default=8, help="the most ranks that the run can ever have")
    parser.add_argument("--batch", type=int, default=32, help="the rows in a step, over all ranks")
    parser.add_argument("--length", type=int, default=128, help="the tokens in a row")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--checkpoint", type=pathlib.Path, help="a file to save to, and to go on from if it exists")
    parser.add_argument("--save-every", type=int, default=100, help="the steps between checkpoints")
    flags = parser.parse_args()

    dist.init_process_group("gloo")
    train(flags)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
