"""Runs random pipelines with both packages, on ranks that only torch.distributed knows."""

import json
import os
import pathlib
import sys

import torch
import webdataset

import libwds.compat

sys.path.append(str(pathlib.Path(__file__).parents[1]))
from compat_pipelines import RandomPipeline, outcome  # noqa: E402

folder, shards = map(pathlib.Path, sys.argv[1:])
torch.distributed.init_process_group("gloo")
rank = os.environ.pop("RANK")
results = [
    [
        outcome(RandomPipeline(wds, seed, shards, workers=2 if seed % 5 == 0 else None).build, seed, passes=1)
        for seed in range(1000, 1040)
    ]
    for wds in (webdataset, libwds.compat)
]
(folder / f"rank{rank}.json").write_text(json.dumps(results))
torch.distributed.destroy_process_group()
