"""Four processes, as two data-parallel ranks that are each a tensor-parallel pair."""

import json
import logging
import pathlib
import sys

import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh

import libwds as wds

folder, shards = pathlib.Path(sys.argv[1]), sys.argv[2]
warnings = []
logging.getLogger("libwds").addFilter(warnings.append)
dist.init_process_group("gloo")
mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
batches = wds.dataset(shards, shuffle=5, streams=4).map(lambda sample, rng: sample | {"noise": rng.random()})
batches = batches.fields("noise").batched(wds.global_batch(8))

loader = wds.Loader(batches, group=mesh["dp"])
wds.check_agreement(loader, 0, dist.group.WORLD)
seen = [batch for _, batch in zip(range(5), loader.epoch(0), strict=False)]
states = wds.gather_states(loader, dist.group.WORLD)
everyones = [None] * 4
dist.all_gather_object(everyones, loader.state_dict())

resumed = wds.Loader(batches, rank=mesh["dp"].get_local_rank(), world_size=2, replicas=2)
resumed.load_state_dict(everyones)
seen += [step.batch for step in wds.Join(resumed, 0)]

try:
    wds.check_agreement(wds.Loader(batches, rank=min(dist.get_rank(), 1), world_size=2), 0)
    refusal = None
except wds.GroupError as error:
    refusal = str(error)
result = {
    "keys": [
        [int(key) for key, real in zip(batch["__key__"], batch["__mask__"], strict=True) if real] for batch in seen
    ],
    "noise": [batch["noise"].tolist() for batch in seen],
    "states": [state["rank"] for state in states],
    "refusal": refusal,
    "warnings": len(warnings),
}
(folder / f"rank{dist.get_rank()}.json").write_text(json.dumps(result))
dist.destroy_process_group()
