"""Runs lives of a training job one after another, as one of its ranks: main.py RECIPE LIVES_AS_JSON"""

import contextlib
import importlib
import json
import sys
import time

import torch.distributed as dist
from job import Job, Stopped

recipe = importlib.import_module(f"with_{sys.argv[1]}")
for life in json.loads(sys.argv[2]):
    with contextlib.suppress(Stopped):
        recipe.run(Job(**life))
    dist.barrier()
dist.destroy_process_group()
time.sleep(0.3)  # Gloo's threads abort the process if they drop a tensor while Python is ending.
