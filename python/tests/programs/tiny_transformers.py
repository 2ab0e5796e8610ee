"""Trains tiny models of transformers, as one of two ranks: tiny_transformers.py RESULTS SHARDS"""

import json
import pathlib
import sys
import time

import numpy as np
import torch
import torch.distributed as dist
import transformers
from torch.nn.utils import parameters_to_vector
from torch.nn.utils.rnn import pad_sequence

import libwds as wds
import libwds.huggingface

folder, shards = pathlib.Path(sys.argv[1]), sys.argv[2]
SMALL = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}


def vit():
    return transformers.ViTForImageClassification(
        transformers.ViTConfig(**SMALL, image_size=8, patch_size=4, num_labels=3)
    )


def picture(number):
    return {"pixel_values": np.random.default_rng(number).random((3, 8, 8), np.float32), "labels": number % 3}


def llama(**options):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**SMALL, vocab_size=16, **options))


def t5():
    sizes = {"d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2, "vocab_size": 16}
    return transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes, decoder_start_token_id=0))


def text(number):
    return {"input_ids": np.random.default_rng(number).integers(3, 16, number % 7 + 2)}


def pad(features):
    rows = [torch.as_tensor(feature["input_ids"]) for feature in features]
    ids = pad_sequence(rows, True)
    return {"input_ids": ids, "attention_mask": ids > 0, "labels": pad_sequence(rows, True, -100)}


def pad_and_hide(features):
    """It draws from torch's global generator, as transformers' collator for masked language models does."""
    batch = pad(features)
    return batch | {"input_ids": batch["input_ids"] * (torch.rand(batch["input_ids"].shape) > 0.2)}


def samples(make, source=shards, **options):
    return wds.dataset(source, **options).decode().map(lambda sample: make(sample["cls"]) | {"unused": "text"})


def trainer_of(make_model, name, kind=libwds.huggingface.Trainer, arguments=None, **options):
    torch.manual_seed(0)
    settings = {
        "use_cpu": True,
        "optim": "sgd",
        "learning_rate": 0.1,
        "lr_scheduler_type": "constant",
        "max_grad_norm": 0,
    }
    settings |= {"per_device_train_batch_size": 4, "num_train_epochs": 2, "disable_tqdm": True} | (arguments or {})
    return kind(make_model(), transformers.Seq2SeqTrainingArguments(folder / name, **settings), **options)


def distance(first, second):
    return (parameters_to_vector(first.parameters()) - parameters_to_vector(second.parameters())).abs().max().item()


def against_plain_training(make_model, make, collate, pipeline, arguments, **options):
    """Trains, and then takes the same steps in one process, each on all the samples of the trainer's step."""
    trainer = trainer_of(
        make_model, "plain", arguments=arguments, train_dataset=pipeline, data_collator=collate, **options
    )
    trainer.train()
    torch.manual_seed(0)
    model, steps = make_model(), []
    optimizer, together = torch.optim.SGD(model.parameters(), 0.1), arguments.get("gradient_accumulation_steps", 1)
    batches = pipeline.listed(arguments.get("per_device_train_batch_size", 4)).uneven_steps()
    loaders = [
        wds.Loader(batches, seed=42, rank=rank, world_size=2, **options.get("loader_options", {})) for rank in (0, 1)
    ]
    for epoch in range(2):
        ranks = [
            [[int(s["__key__"]) for s in batch if s["__mask__"]] for batch in loader.epoch(epoch)] for loader in loaders
        ]
        for start in range(0, max(map(len, ranks)), together):
            steps.append([number for rank in ranks for batch in rank[start : start + together] for number in batch])
    for numbers in steps[: arguments.get("max_steps")]:
        model(**collate([make(number) for number in numbers])).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return {
        "distance": distance(model, trainer.model),
        "steps": [trainer.state.global_step, len(steps[: arguments.get("max_steps")])],
    }


def against_plain_evaluation(make_model, make, collate, pipeline, numbers, size, **arguments):
    seen = []

    def compute_metrics(gathered, compute_result=True):
        seen.extend(gathered.label_ids.tolist())
        return {"rows": len(seen)} if compute_result else {}

    arguments |= {"per_device_eval_batch_size": size}
    trainer = trainer_of(
        make_model, "evaluation", arguments=arguments, data_collator=collate, compute_metrics=compute_metrics
    )
    output = trainer.predict(pipeline)
    inputs = collate([make(number) for number in numbers])
    expected = trainer.model(**inputs)
    real = inputs["labels"] >= 0
    return {
        "keys": trainer.evaluated_keys == [str(number) for number in numbers],
        "rows": [output.metrics["test_rows"], len(numbers)],
        "labels": output.label_ids.tolist() == inputs["labels"].tolist()
        and ("batch_eval_metrics" in arguments or seen == inputs["labels"].tolist()),
        "distance": max(
            (torch.from_numpy(output.predictions)[real] - expected.logits[real]).abs().max().item(),
            abs(output.metrics["test_loss"] - expected.loss.item()),
        ),
    }


class AsksForLength(transformers.TrainerCallback):
    """Callbacks that log run on one rank only, so the length must need no collective."""

    def on_step_end(self, args, state, control, train_dataloader, **others):
        if state.is_world_process_zero:
            transformers.trainer_utils.has_length(train_dataloader)


def against_whole_run(name, checkpoint, collate, pipeline, arguments, drops_state=False, make_model=None):
    def train(resume=None):
        settings = {"gradient_accumulation_steps": 3, "save_steps": 1, "logging_steps": 1} | arguments
        options = {"arguments": settings, "train_dataset": pipeline, "data_collator": collate}
        trainer = trainer_of(make_model or (lambda: llama(attention_dropout=0.3)), name, **options)
        trainer.add_callback(AsksForLength)
        trainer.train(resume)
        dist.barrier()
        return trainer.model, [[round(entry["epoch"], 6), entry["step"]] for entry in trainer.state.log_history]

    whole, log = train()
    if drops_state:
        (folder / name / checkpoint / f"libwds_loader_rank_{dist.get_rank()}.json").unlink()
        dist.barrier()
    resumed, resumed_log = train(folder / name / checkpoint)
    last = type(whole).from_pretrained(folder / name / f"checkpoint-{log[-1][1]}")
    return {"distance": max(distance(whole, resumed), distance(whole, last)), "logs": [log, resumed_log]}


def generate():
    class Seq2Seq(libwds.huggingface.TrainerMixin, transformers.Seq2SeqTrainer):
        pass

    pipeline = samples(text, f"{shards}/part-3.tar")
    arguments = {"predict_with_generate": True, "generation_max_length": 5, "max_steps": 2}
    trainer = trainer_of(
        t5, "t5", Seq2Seq, arguments, train_dataset=pipeline, eval_dataset={"nine": pipeline}, data_collator=pad
    )
    trainer.train()
    loss = trainer.evaluate()["eval_nine_loss"]
    inputs = pad([text(number) for number in range(55, 64)])
    expected = trainer.model.generate(inputs["input_ids"], attention_mask=inputs["attention_mask"], max_length=5)
    generated = trainer.predict(pipeline).predictions[:, :5]
    return {
        "tokens": [generated.tolist(), expected.tolist()],
        "distance": abs(loss - trainer.model(**inputs).loss.item()),
    }


def train_on_packed_rows():
    rows = wds.dataset(shards).map(lambda sample: {"input_ids": [3, 4, 5]}).packed("input_ids", 16)
    arguments = {"max_steps": 1, "save_steps": 1}
    trainer = trainer_of(llama, "packed", arguments=arguments, train_dataset=rows, data_collator=pad)
    trainer.train()
    labels = trainer.predict(rows).label_ids
    return labels[labels != -100].tolist()


def unlucky(sample):
    if int(sample["__key__"]) % 10 == 3:
        raise wds.DataError("unlucky")
    return sample


def is_kept(sample):
    return int(sample["__key__"]) % 4 > 0


stack = transformers.default_data_collator
VIT, LLAMA = (vit, picture, stack), (llama, text, pad)
pictures, texts = samples(picture, shuffle=9), samples(text, shuffle=9)
three = {"gradient_accumulation_steps": 3}
everything = range(101)
results = {
    "training": {
        "ViT": against_plain_training(*VIT, pictures, three),
        "ViT, batches of 1": against_plain_training(
            *VIT, pictures, {"per_device_train_batch_size": 1, "max_steps": 53}
        ),
        "ViT, skipping": against_plain_training(
            *VIT, pictures.map(unlucky), three, loader_options={"on_error": "skip"}
        ),
        "language": against_plain_training(*LLAMA, texts, three),
        "language, whole shards": against_plain_training(*LLAMA, samples(text, shuffle=9, split="shards"), three),
        "language, a filter": against_plain_training(*LLAMA, texts.select(is_kept), three | {"max_steps": 7}),
        "language, processes": against_plain_training(*LLAMA, texts, {"dataloader_num_workers": 1, "max_steps": 3}),
    },
    "evaluation": {
        "ViT": against_plain_evaluation(*VIT, samples(picture), everything, 8),
        "ViT, batches of 1": against_plain_evaluation(*VIT, samples(picture), everything, 1),
        "language": against_plain_evaluation(*LLAMA, samples(text), everything, 8),
        "language, whole shards": against_plain_evaluation(*LLAMA, samples(text, split="shards"), everything, 8),
        "language, a filter": against_plain_evaluation(
            *LLAMA, samples(text).select(is_kept), [n for n in everything if n % 4], 8
        ),
        "ViT, metrics by batch": against_plain_evaluation(
            *VIT, samples(picture), everything, 8, batch_eval_metrics=True
        ),
    },
    "packed": train_on_packed_rows(),
    "resuming": {
        "ViT": against_whole_run("vit", "checkpoint-7", stack, pictures, {}, make_model=vit),
        "a random collator": against_whole_run("random", "checkpoint-7", pad_and_hide, texts, {}),
        "no length": against_whole_run("filter", "checkpoint-5", pad_and_hide, texts.select(is_kept), {"max_steps": 9}),
        "no length, last step": against_whole_run("last", "checkpoint-4", pad, texts.select(is_kept), {"max_steps": 9}),
        "epochs that go on": against_whole_run(
            "on", "checkpoint-4", pad, texts.repeat().with_epoch(32), {"num_train_epochs": 3}
        ),
        "transformers' own checkpoint": against_whole_run("own", "checkpoint-7", pad, texts, {}, drops_state=True),
    },
    "generating": generate(),
}
(folder / f"rank{dist.get_rank()}.json").write_text(json.dumps(results))
dist.barrier()
dist.destroy_process_group()
time.sleep(0.3)  # Gloo's threads abort the process if they drop a tensor while Python is ending.
