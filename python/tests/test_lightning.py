"""Lightning's other kinds of checkpoints and loaders, in one process. test_frameworks.py has its usual recipe."""

import importlib

import pytest
import torch
from support import ALL, keys
from torch.utils.data import DataLoader

import libwds as wds

pytestmark = pytest.mark.filterwarnings("ignore")


def fit(folder, loader, resume=None, *, package="lightning.pytorch", saving=None, validation=None, **options):
    """The batches that it trains on. Each checkpoint is named by its step, and an epoch has 7 steps."""
    lightning, seen = importlib.import_module(package), []

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            seen.append(keys([batch]))
            return self.layer(batch["cls"].float()[:, None]).mean()

        def validation_step(self, batch):
            self.log("mean", batch["cls"].float().mean())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    callbacks = [] if resume else [lightning.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving or {})]
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    options = quiet | {"enable_checkpointing": not resume, "max_epochs": 3} | options
    trainer = lightning.Trainer(callbacks=callbacks, **options)
    trainer.fit(Module(), loader, validation, ckpt_path=resume and folder / f"step={resume}.ckpt")
    return seen, trainer


@pytest.fixture
def samples(shards):
    return wds.dataset(shards, shuffle=9).fields("cls").decode()


def in_dataloader(batches, **options):
    return DataLoader(wds.torch.Dataset(batches), batch_size=None, **options)


LOADERS = {
    "a length": lambda samples: wds.torch.Loader(samples.batched(16)),
    "no length": lambda samples: wds.torch.Loader(samples.select(bool).batched(16)),
    "epochs that go on": lambda samples: wds.torch.Loader(samples.repeat().batched(10).with_epoch(7)),
}
DATALOADERS = {
    "DataLoader": lambda samples: in_dataloader(samples.batched(16)),
    "DataLoader, no length": lambda samples: in_dataloader(samples.select(bool).batched(16)),
    "DataLoader, workers": lambda samples: in_dataloader(samples.batched(16), num_workers=2),
    "DataLoader, persistent": lambda samples: in_dataloader(
        samples.batched(16), num_workers=1, persistent_workers=True
    ),
}
CHECKPOINTS = {
    "the default": ({}, [7]),
    "every step": ({"saving": {"every_n_train_steps": 1}}, [1, 6, 7, 10]),
    "after validating": ({"val_check_interval": 1, "saving": {"save_on_train_epoch_end": False}}, [3, 7]),
    "max_steps": ({"max_steps": 21, "max_epochs": -1}, [7]),
    "the other package": ({"package": "pytorch_lightning", "saving": {"every_n_train_steps": 1}}, [10]),
}


@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize("checkpoints", CHECKPOINTS)
@pytest.mark.parametrize("loader", LOADERS)
def test_every_kind_of_checkpoint_goes_on_with_the_next_batch(samples, tmp_path, loader, checkpoints, validates):
    options, steps = CHECKPOINTS[checkpoints]
    if validates or "val_check_interval" in options:
        options = options | {"validation": wds.torch.Loader(samples.batched(64))}
    whole, _ = fit(tmp_path, LOADERS[loader](samples), **options)
    assert whole == [keys([batch]) for epoch in range(3) for batch in LOADERS[loader](samples).epoch(epoch)]
    for step in steps:
        assert fit(tmp_path, LOADERS[loader](samples), step, **options)[0] == whole[step:], step


@pytest.mark.parametrize("loader", LOADERS)
def test_a_run_that_max_steps_has_ended_in_mid_epoch_can_be_made_longer(samples, tmp_path, loader):
    first, _ = fit(tmp_path, LOADERS[loader](samples), max_steps=10, max_epochs=-1)
    second, _ = fit(tmp_path, LOADERS[loader](samples), 10, max_steps=21, max_epochs=-1)
    assert first + second == [keys([batch]) for epoch in range(3) for batch in LOADERS[loader](samples).epoch(epoch)]


@pytest.mark.parametrize("loader", DATALOADERS)
def test_a_dataloader_goes_on_at_an_epochs_end_and_names_the_loader_in_its_middle(samples, tmp_path, loader):
    whole, _ = fit(tmp_path, DATALOADERS[loader](samples))
    assert fit(tmp_path, DATALOADERS[loader](samples), 7)[0] == whole[7:] != whole[:14]
    fit(tmp_path, DATALOADERS[loader](samples), saving={"every_n_train_steps": 10})
    with pytest.raises(wds.UsageError, match=r"libwds\.torch\.Loader"):
        fit(tmp_path, DATALOADERS[loader](samples), 10)
    if loader != "DataLoader, workers":
        assert fit(tmp_path, wds.torch.Loader(samples.batched(16)), 10)[0] == whole[10:]


@pytest.mark.parametrize(("step", "size"), [(3, 4), (3, 50), (7, 4), (7, 50)])
def test_another_batch_size_loses_no_sample_of_this_epoch_or_the_next(samples, tmp_path, step, size):
    whole, _ = fit(tmp_path, wds.torch.Loader(samples.batched(16)), saving={"every_n_train_steps": 1})
    rest, _ = fit(tmp_path, wds.torch.Loader(samples.batched(size)), step)
    assert sum(whole[:step] + rest, []) == sum(whole, [])  # noqa: RUF017


def test_only_a_loader_that_ran_as_the_one_process_starts_anew_once_the_ranks_connect(samples, monkeypatch):
    importlib.import_module("lightning")
    alone, launched, data = wds.Loader(samples), wds.Loader(samples), wds.torch.Dataset(samples)
    data.set_epoch(1)
    list(alone)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    list(launched)
    assert len(data) == 51
    monkeypatch.setattr("libwds._loader.rank_of", lambda group: (1, 2))
    assert [(loader.rank[:2], loader.next_epoch) for loader in (alone, launched)] == [((1, 2), 0), ((1, 2), 1)]


def test_overfit_batches_gets_the_same_batches_in_every_epoch(samples, tmp_path):
    seen, _ = fit(tmp_path, wds.torch.Loader(samples.batched(16)), overfit_batches=2, limit_val_batches=0)
    assert seen == seen[:2] * 3


def test_other_data_may_follow_an_epochs_end(samples, shards, tmp_path, caplog):
    fit(tmp_path, wds.torch.Loader(samples.batched(16)))
    other = wds.torch.Loader(wds.dataset(shards / "part-0.tar", shuffle=5).decode().fields("cls").batched(16))
    assert fit(tmp_path, other, 14)[0] == [keys([batch]) for batch in other.epoch(2)]
    assert "begins epoch 2 afresh" in caplog.text


def test_a_step_of_padding_has_no_weight_in_a_logged_mean(samples, tmp_path):
    last_ranks = [wds.torch.Loader(samples.batched(1), rank=rank, world_size=2) for rank in (0, 1)]
    padded = next(loader for loader in last_ranks if len(keys(loader.epoch(0))) == 50)
    _, trainer = fit(tmp_path, wds.torch.Loader(samples.batched(len(ALL))), validation=padded, max_epochs=1)
    assert trainer.callback_metrics["mean"].item() == pytest.approx(sum(keys(padded.epoch(0))) / 50)
