"""What all the frameworks' recipes share: the data, the model, and when a run saves and dies."""

import json
import os
import pathlib
import signal
from dataclasses import dataclass

import numpy as np
import torch
import torch.distributed as dist

import libwds as wds

EPOCHS, BATCH = 3, 8


class Stopped(Exception):
    pass


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer = torch.nn.Linear(2, 1)

    def forward(self, x):
        return self.layer(x)[:, 0]


def optimizer_of(model):
    return torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)


def features(sample):
    number = sample["cls"]
    return {"x": np.float32([number / 100, number % 3]), "y": np.float32(number % 5), "number": number}


@dataclass
class Job:
    """One life of a run, from its start or a checkpoint to its end or its death."""

    folder: str
    name: str
    has_length: bool
    save_at: int | str | None = None  # After so many steps of the run, or "epoch's end".
    dies: str | None = None  # By "SIGKILL" or an "exception", two steps after the checkpoint that is to be resumed.
    resume: str | None = None  # The name of the life that has saved.

    steps = 0

    def samples(self, part):
        samples = wds.dataset(f"{self.folder}/{part}", shuffle=20 if part == "train" else 0).decode().map(features)
        return samples if self.has_length else samples.select(lambda sample: True)

    def batches(self, part):
        batches = self.samples(part).batched(BATCH)
        return batches if self.has_length else batches.uneven_steps()

    @property
    def own_checkpoint(self):
        return f"{self.folder}/{self.name}"

    @property
    def checkpoint(self):
        return self.resume and f"{self.folder}/{self.resume}"

    def note(self, **event):
        with pathlib.Path(f"{self.folder}/{self.name}.rank{dist.get_rank()}.jsonl").open("a") as file:
            print(json.dumps(event), file=file)

    def trains_on(self, numbers):
        self.steps += 1
        if self.dies and self.steps == 2 + (14 if self.save_at == "epoch's end" else self.save_at):
            dist.barrier()
            if self.dies == "SIGKILL":
                os.kill(os.getpid(), signal.SIGKILL)
            raise Stopped
        self.note(step=numbers.tolist())

    def ends_with(self, parameters, loss, numbers, predictions):
        whole = [each.full_tensor() if hasattr(each, "full_tensor") else each for each in parameters]
        self.note(
            parameters=torch.cat([each.flatten() for each in whole]).tolist(),
            loss=float(loss),
            predictions=list(zip(map(int, numbers), map(float, predictions), strict=True)),
        )
