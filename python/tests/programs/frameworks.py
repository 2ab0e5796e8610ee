"""Trains with Lightning and Accelerate, as one of two ranks: frameworks.py RESULTS SHARDS"""

import json
import pathlib
import sys

import accelerate
import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from torch.utils.data import DataLoader

import libwds as wds
import libwds.torch

folder, shards = pathlib.Path(sys.argv[1]), sys.argv[2]
samples = wds.dataset(shards, shuffle=9).fields("cls").decode()


def real(batch):
    return batch["cls"][batch["__mask__"]].tolist()


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)
        self.seen, self.totals = [], []

    def training_step(self, batch):
        self.seen.append([self.current_epoch, real(batch)])
        self.totals.append(str(self.trainer.progress_bar_callback.total_train_batches))
        return self.layer(batch["cls"].float()[:, None]).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def with_lightning(name, make_loader, steps):
    def fit(checkpoint=None):
        saving = ModelCheckpoint(folder / name, "{step}", every_n_train_steps=1, save_top_k=-1)
        trainer = lightning.Trainer(
            accelerator="cpu",
            devices=2,
            strategy="ddp",
            max_epochs=3,
            logger=False,
            enable_model_summary=False,
            enable_checkpointing=checkpoint is None,
            callbacks=[TQDMProgressBar()] + ([] if checkpoint else [saving]),
        )
        model = Model()
        trainer.fit(model, make_loader(), ckpt_path=checkpoint)
        return model

    whole = fit()
    resumed = {step: fit(folder / name / f"step={step}.ckpt").seen for step in steps}
    return {"seen": whole.seen, "totals": sorted(set(whole.totals)), "resumed": resumed}


def with_accelerate():
    accelerator = accelerate.Accelerator(cpu=True)
    model = torch.nn.Linear(1, 1)
    loader = wds.torch.Loader(samples.batched(8), device=accelerator.device)
    model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.01), loader)
    accelerator.register_for_checkpointing(loader)

    def train(save_after=None):
        seen = []
        for epoch in range(loader.current_epoch, 3):
            for batch in loader.epoch(epoch):
                accelerator.backward(model(batch["cls"].float()[:, None]).mean())
                optimizer.step()
                seen.append([epoch, real(batch)])
                if len(seen) == save_after:
                    accelerator.save_state(folder / "accelerate")
        return seen

    results = {"seen": train(save_after=10), "totals": [str(len(loader))]}
    accelerator.wait_for_everyone()
    accelerator.load_state(folder / "accelerate")
    results["resumed"] = {10: train()}
    try:
        list(accelerator.prepare(DataLoader(wds.torch.Dataset(samples), batch_size=4)))
    except wds.UsageError as error:
        results["second split"] = str(error)
    return results


def fails_sometimes(sample):
    if sample["cls"] % 10 == 3:
        raise wds.DataError("unlucky")
    return sample


def without_length(batches):
    yield from batches


results = {
    "lightning": with_lightning("sized", lambda: wds.torch.Loader(samples.batched(8)), [3, 7, 10]),
    "lightning without a length": with_lightning(
        "unsized", lambda: wds.torch.Loader(samples.batched(8).stage(without_length).uneven_steps()), [3, 6, 7, 10]
    ),
    "lightning with skips": with_lightning(
        "skips", lambda: wds.torch.Loader(samples.map(fails_sometimes).batched(8), on_error="skip"), [10]
    ),
    "accelerate": with_accelerate(),
}
(folder / f"rank{torch.distributed.get_rank()}.json").write_text(json.dumps(results))
torch.distributed.destroy_process_group()
