"""Plugs loaders into frameworks in the less usual ways, as one of two ranks: plugging_in.py RESULTS SHARDS"""

import itertools
import json
import logging
import pathlib
import sys
import time

import accelerate
import lightning
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from torch.utils.data import DataLoader, IterableDataset

import libwds as wds

folder, shards = pathlib.Path(sys.argv[1]), sys.argv[2]
accelerator = accelerate.Accelerator(cpu=True, gradient_accumulation_steps=3)
samples = wds.dataset(shards, shuffle=9).fields("cls").decode()
batches = samples.batched(8)
warnings = []
logging.getLogger("libwds").addFilter(lambda record: warnings.append(record.getMessage()))


def numbers(loop):
    return [batch["cls"].tolist() for batch in loop]


def refusal(action):
    try:
        action()
    except wds.UsageError as error:
        return str(error)
    return "no refusal"


class Around(IterableDataset):
    def __init__(self, loader):
        self.loader = loader

    def __iter__(self):
        return ({"cls": sample["cls"]} for sample in self.loader)


def unlucky(sample):
    if sample["cls"] % 10 == 3:
        raise wds.DataError("unlucky")
    return sample


def with_distributed_checkpoints():
    def pair(name, pipeline, prepare, save=dcp.save, kind=wds.torch.Loader, later=None, **options):
        """What is left of a loader, and what a new one gives after loading its checkpoint."""
        loader, loaded = kind(pipeline, **options), kind(later or pipeline, **options)
        prepare(loader)
        steps = iter(loader)
        next(steps), next(steps)
        saving = save({"loader": loader}, checkpoint_id=folder / name)
        left = numbers(steps) + numbers(loader)
        getattr(saving, "result", bool)()
        dcp.load({"loader": loaded}, checkpoint_id=folder / name)
        return left, numbers(loaded) + numbers(loaded)

    def resize(loader):
        alone = wds.Loader(batches, rank=0, world_size=1)
        alone.skip(3)
        loader.continue_from(alone.state_dict())

    def mixture(weight):
        return wds.mix({"a": samples, "b": samples}, {"a": weight, "b": 1}, rule="repeat").batched(8).with_epoch(6)

    def reweigh(loader):
        before = wds.Loader(mixture(9))
        before.skip(2)
        loader.continue_from(wds.gather_states(before))

    own = wds.torch.Loader(batches)
    return {
        "pairs": {
            "asynchronous": pair("async", batches, bool, dcp.async_save),
            "NumPy": pair("numpy", batches, bool, kind=wds.Loader),
            "skipped steps": pair("steps", batches, lambda loader: loader.skip(2)),
            "skipped samples": pair("samples", samples.map(unlucky).batched(8), bool, on_error="skip"),
            "another size before": pair("size", batches, resize),
            "other weights before": pair("weights", mixture(1), reweigh),
        },
        "another batch size": pair("batch", batches, bool, later=samples.batched(5)),
        "another seed": refusal(
            lambda: dcp.load({"loader": wds.Loader(batches, seed=1)}, checkpoint_id=folder / "numpy")
        ),
        "flattened": [
            refusal(lambda: dcp.async_save({"loader": own.state_dict()}, checkpoint_id=folder / "flat")),
            refusal(lambda: dcp.async_save({"loader": wds.gather_states(own)}, checkpoint_id=folder / "flat")),
        ],
    }


def with_accelerate():
    whole = wds.torch.Dataset(samples, rank=0, world_size=1)
    dispatched = accelerator.prepare(DataLoader(whole, batch_size=4))
    whole.set_epoch(5)
    results = {"dispatched": [numbers(dispatched), numbers(dispatched)]}
    split = accelerator.prepare(DataLoader(wds.torch.Dataset(samples), batch_size=4))
    results["second split"] = refusal(lambda: list(split))

    model = torch.nn.Linear(1, 1)
    loader, unsized = wds.torch.Loader(batches), wds.torch.Loader(batches.select(bool).uneven_steps())
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=len(loader))
    padded = wds.torch.Loader(wds.dataset(shards).decode().fields("cls").batched(8), pad_batches=True)
    single = wds.torch.Loader(samples.to_tuple("cls", "__key__").batched(1))
    warnings.clear()
    model, *_ = accelerator.prepare(model, optimizer, scheduler, loader, unsized, padded, single)
    results["warnings"] = list(warnings)
    accelerator.register_for_checkpointing(loader)
    results["synced"] = []
    for each in (unsized, loader):
        for step, batch in enumerate(each):
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["cls"].float()[:, None]).mean())
                results["synced"] += [step] * accelerator.sync_gradients
            if each is loader and step == 2:
                accelerator.save_state(folder / "accelerate")
    results["gathered"] = [
        torch.cat([accelerator.gather_for_metrics(batch["cls"]) for batch in padded]).tolist(),
        torch.cat([accelerator.gather_for_metrics(labels) for labels, _ in single]).tolist(),
        [int(key) for _, keys in single for key in accelerator.gather_for_metrics(keys)],
    ]
    accelerator.wait_for_everyone()
    accelerator.load_state(folder / "accelerate")
    whole_epoch = numbers(wds.torch.Loader(batches))
    results["rests"] = [
        numbers(loader),
        numbers(accelerate.skip_first_batches(wds.torch.Loader(batches), 3)),
        whole_epoch[3:],
    ]
    return results


def resumed_by_counting(pipeline, saved_step, epoch, skipped):
    """The steps left of three epochs, for a script that works out its own place as Accelerate's examples do."""
    for is_resumed in (False, True):
        own = accelerate.Accelerator(cpu=True)
        loader = own.prepare(wds.torch.Loader(pipeline))
        if not is_resumed:
            for step, _ in enumerate(itertools.chain(loader, loader), 1):
                own.backward(torch.ones((), requires_grad=True))
                if step == saved_step:
                    own.save_state(folder / "counting")
            own.wait_for_everyone()
    own.load_state(folder / "counting")
    own.wait_for_everyone()
    first = loader if skipped is None else accelerate.skip_first_batches(loader, skipped)
    return [len(numbers(each)) for each in [first] + [loader] * (2 - epoch)]


def with_uneven_ranks_in_lightning():
    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def training_step(self, batch):
            return self.layer(batch["cls"].float()[:, None]).mean()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0)

    def fit(uneven):
        trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, barebones=True)
        trainer.fit(Module(), wds.torch.Loader(uneven.fields("cls").decode().batched(8).uneven_steps()))

    filtered = wds.dataset(shards).select(lambda sample: int(sample["__key__"]) < 60)
    return [refusal(lambda uneven=uneven: fit(uneven)) for uneven in (filtered, wds.dataset(shards, split="shards"))]


def with_own_trainer_of_transformers():
    seen = []

    class Model(torch.nn.Linear):
        def forward(self, cls, **others):
            seen.append(cls.tolist())
            return {"loss": super().forward(cls.float()[:, None]).mean()}

    def trainer(name, make_loader=None, **options):
        settings = {"use_cpu": True, "max_steps": 14, "save_steps": 9, "disable_tqdm": True, "label_names": ["cls"]}
        made = transformers.Trainer(Model(1, 1), transformers.TrainingArguments(folder / name, **settings), **options)
        made._load_optimizer_and_scheduler = bool  # Without GPUs, transformers cannot load those on several ranks.
        if make_loader:
            made.get_train_dataloader = made.get_eval_dataloader = make_loader
        seen.clear()
        return made

    results = {"resumed": {}}
    for name, make in {
        "Loader": lambda: wds.torch.Loader(batches),
        "DataLoader": lambda: DataLoader(wds.torch.Dataset(batches), batch_size=None),
        "workers": lambda: DataLoader(wds.torch.Dataset(batches), batch_size=None, num_workers=1),
    }.items():
        trainer(name, make).train()
        left = seen[9:]
        dist.barrier()
        trainer(name, make).train(str(folder / name / "checkpoint-9"))
        results["resumed"][name] = [left, list(seen)]
    results["refusals"] = [refusal(trainer("evaluated", lambda *_: wds.torch.Loader(batches)).evaluate)]
    shares = {"accelerator_config": {"dispatch_batches": False}, "use_cpu": True, "max_steps": 1}
    for dataset in (Around(wds.Loader(samples)), wds.torch.Dataset(samples)):
        split = transformers.Trainer(
            Model(1, 1), transformers.TrainingArguments(folder, **shares), train_dataset=dataset
        )
        results["refusals"].append(refusal(split.train))
    results["refusals"].append(refusal(trainer("dispatched", train_dataset=wds.torch.Dataset(samples)).train))
    return results


def with_a_group_for_gpus():
    """Such a group has no backend for the CPU, as NCCL's has none."""
    group = dist.new_group(backend="cuda:gloo")
    loader = wds.torch.Loader(
        wds.dataset(shards, split="shards").fields("cls").decode().batched(8).uneven_steps(), group=group
    )
    steps = [step.batch["cls"].tolist() for step in wds.torch.Join(loader, 0) if step.samples]
    return {"device": wds._groups.TorchGroup(group).device(), "steps": steps}


results = {
    "checkpoints": with_distributed_checkpoints(),
    "gpu group": with_a_group_for_gpus(),
    "accelerate": with_accelerate(),
    "counting": [
        resumed_by_counting(pipeline, *place)
        for pipeline in (batches, batches.select(bool).uneven_steps())
        for place in ((7, 1, None), (7, 1, 0), (7, 0, 7), (9, 1, 2))
    ],
    "miscounting": refusal(lambda: resumed_by_counting(batches, 6, 1, 0)),
    "uneven": with_uneven_ranks_in_lightning(),
    "transformers": with_own_trainer_of_transformers(),
}
if dist.get_rank() == 0:  # Accelerate has only that rank read a dataset, and the other would wait for it.
    results["around"] = refusal(lambda: list(accelerate.Accelerator().prepare(DataLoader(Around(wds.Loader(samples))))))
(folder / f"rank{dist.get_rank()}.json").write_text(json.dumps(results))
dist.barrier()
dist.destroy_process_group()
time.sleep(0.3)  # Gloo's threads abort the process if they drop a tensor while Python is ending.
