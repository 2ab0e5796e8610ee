"""A job of three ranks on two machines, one of which is lost. Its checkpoint lists the samples that were trained on."""

import json
import os
import pathlib
import signal
import sys
import time

import torch.distributed as dist

import libwds as wds

checkpoint, shards, machine = pathlib.Path(sys.argv[1]), sys.argv[2], sys.argv[3]
while not checkpoint.exists() and os.environ["WORLD_SIZE"] != "3":
    time.sleep(1)  # torchrun starts this anew once the other machine has joined.
dist.init_process_group("gloo")
loader = wds.Loader(wds.dataset(shards, shuffle=5, streams=4).batched(wds.global_batch(8)), seed=3)
saved = json.loads(checkpoint.read_text()) if checkpoint.exists() else {"steps": [], "sizes": []}
if saved["steps"]:
    loader.load_state_dict(saved["loader"])

for batch in loader.epoch(0):
    if machine == "lost" and loader.position == 6:
        os.kill(os.getppid(), signal.SIGKILL)
        os.kill(os.getpid(), signal.SIGKILL)
    everyones = [None] * dist.get_world_size()
    dist.all_gather_object(
        everyones, [int(key) for key, real in zip(batch["__key__"], batch["__mask__"], strict=True) if real]
    )
    saved["steps"].append(sorted(key for own in everyones for key in own))
    saved["sizes"].append(dist.get_world_size())
    if loader.position % 4 == 0 or loader.position == len(loader):
        saved["loader"] = wds.gather_states(loader)
        if dist.get_rank() == 0:
            checkpoint.with_suffix(".part").write_text(json.dumps(saved))
            checkpoint.with_suffix(".part").replace(checkpoint)
dist.destroy_process_group()
