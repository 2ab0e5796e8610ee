import os

import lightning
import torch
from evaluating import evaluate
from job import EPOCHS, Model, optimizer_of

import libwds as wds


def run(job):
    fabric = lightning.Fabric(accelerator="cpu", devices=int(os.environ["DEVICES"]))
    fabric.launch()
    model = Model()
    model, optimizer = fabric.setup(model, optimizer_of(model))
    loaders = wds.torch.Loader(job.batches("train")), wds.torch.Loader(job.batches("val"))
    train, validation = fabric.setup_dataloaders(*loaders)
    state = {"model": model, "optimizer": optimizer, "loader": train, "epoch": 0}
    if job.checkpoint:
        fabric.load(job.checkpoint, state)
    for epoch in range(state["epoch"], EPOCHS):
        for batch in train:
            job.trains_on(batch["number"])
            optimizer.zero_grad()
            fabric.backward(torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]))
            optimizer.step()
            if job.steps == job.save_at:
                fabric.save(job.own_checkpoint, state | {"epoch": epoch})
        job.note(validation=evaluate(model, validation)[0])
        if job.save_at == "epoch's end":
            fabric.save(job.own_checkpoint, state | {"epoch": epoch + 1})
    job.ends_with(model.parameters(), *evaluate(model, validation))
