import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from evaluating import evaluate
from job import EPOCHS, Model, optimizer_of
from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

import libwds as wds


def run(job):
    if not dist.is_initialized():
        dist.init_process_group()
    mesh = init_device_mesh("cpu", (dist.get_world_size(),), mesh_dim_names=("dp",))
    model = fully_shard(Model(), mesh=mesh)
    optimizer = optimizer_of(model)
    train = wds.torch.Loader(job.batches("train"), group=mesh["dp"])
    validation = wds.torch.Loader(job.batches("val"), group=mesh["dp"])

    def state():
        weights, moments = get_state_dict(model, optimizer)
        return {"model": weights, "optimizer": moments, "loader": train}

    if job.checkpoint:
        dcp.load(loaded := state(), checkpoint_id=job.checkpoint)
        set_state_dict(model, optimizer, model_state_dict=loaded["model"], optim_state_dict=loaded["optimizer"])
    for _ in range(train.next_epoch, EPOCHS):
        for batch in train:
            job.trains_on(batch["number"])
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]).backward()
            optimizer.step()
            if job.steps == job.save_at:
                dcp.async_save(state(), checkpoint_id=job.own_checkpoint).result()
        job.note(validation=evaluate(model, validation)[0])
        if job.save_at == "epoch's end":
            dcp.save(state(), checkpoint_id=job.own_checkpoint)
    result = evaluate(model, validation)
    model.reshard()
    job.ends_with(model.parameters(), *result)
