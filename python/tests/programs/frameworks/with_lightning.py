import os
import pathlib

import lightning
import torch
from job import EPOCHS, Model, optimizer_of
from lightning.pytorch.callbacks import ModelCheckpoint

import libwds as wds


class Module(lightning.LightningModule):
    def __init__(self, job):
        super().__init__()
        self.job, self.model = job, Model()

    def training_step(self, batch):
        self.job.trains_on(batch["number"])
        return torch.nn.functional.mse_loss(self.model(batch["x"]), batch["y"])

    def validation_step(self, batch):
        self.log("loss", torch.nn.functional.mse_loss(self.model(batch["x"]), batch["y"]), sync_dist=True)

    def on_validation_end(self):
        if self.trainer.state.fn == "fit" and not self.trainer.sanity_checking:
            self.job.note(validation=self.trainer.callback_metrics["loss"].item())

    def test_step(self, batch):
        loss = torch.nn.functional.mse_loss(self.model(batch["x"]), batch["y"])
        self.log("loss", loss, sync_dist=True, batch_size=len(batch["y"]))

    def predict_step(self, batch):
        return batch["number"], self.model(batch["x"])

    def configure_optimizers(self):
        return optimizer_of(self)


def newest_checkpoint(folder):
    return max(pathlib.Path(folder).rglob("*.ckpt"), key=os.path.getmtime)


def run(job):
    train, validation = wds.torch.Loader(job.batches("train")), wds.torch.Loader(job.batches("val"))
    if job.has_length and not torch.distributed.is_initialized() and "RANK" not in os.environ:
        assert len(train) == 13  # Until Lightning has started the ranks, each of its processes sees all the data.
    callbacks = [ModelCheckpoint(every_n_train_steps=job.save_at)] if isinstance(job.save_at, int) else []
    devices = int(os.environ["DEVICES"])
    trainer = lightning.Trainer(
        accelerator="cpu", devices=devices, max_epochs=EPOCHS, default_root_dir=job.own_checkpoint, callbacks=callbacks
    )
    module = Module(job)
    trainer.fit(module, train, validation, ckpt_path=job.checkpoint and newest_checkpoint(job.checkpoint))
    assert train.rank.local_size == devices
    loss = trainer.validate(module, validation)[0]["loss"]
    assert abs(trainer.test(module, validation)[0]["loss"] - loss) < 1e-5
    numbers, predictions = map(torch.cat, zip(*trainer.predict(module, validation), strict=True))
    job.ends_with(module.parameters(), loss, numbers, predictions)
