"""Runs a job as a user's script would: jobs.py KIND INPUT OUTPUT LOG [EXECUTOR]. It logs the samples that it sees."""

import os
import pathlib
import signal
import sys
import threading

import libwds as wds

kind, source, output, log, *executor = sys.argv[1:]
log = pathlib.Path(log)  # The job would record a text, which differs from run to run.


def note(keys):
    with open(log, "a") as file:
        file.write("".join(f"{key} {os.getpid()}\n" for key in keys))
    for key in keys:  # A file of that name asks for one death at that sample.
        if os.path.exists(f"{log}.kill-{key}"):
            os.remove(f"{log}.kill-{key}")
            os.kill(os.getpid(), signal.SIGKILL)


def embed(batch):
    assert threading.current_thread() is threading.main_thread()
    note(batch["__key__"])
    return {"emb.npy": batch["cls"][:, None] * [0.5, 2], "note.txt": [text.upper() for text in batch["txt"]]}


def stamp(sample, rng):
    note([sample["__key__"]])
    return sample | {"stamp.cls": int(rng.integers(1000))}


view = wds.Shards(source).without(["3", "50"])
options = {"executor": executor[0] if executor else "local", "threads": 1}
if kind == "add_fields":
    report = wds.jobs.add_fields(
        view, output, embed, prepare=lambda samples: samples.fields("cls", "txt").decode().batched(8), **options
    )
else:
    report = wds.jobs.reshard(
        view,
        f"{output}/out-%03d.tar",
        shuffle=True,
        max_samples=9,
        prepare=lambda samples: samples.map(stamp),
        **options,
    )
print(f"{report.samples} {report.tasks}\n", end="")
