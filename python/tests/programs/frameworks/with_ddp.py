import torch
import torch.distributed as dist
from evaluating import evaluate
from job import EPOCHS, Model, optimizer_of

import libwds as wds


def run(job):
    if not dist.is_initialized():
        dist.init_process_group()
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = optimizer_of(model)
    train, validation = wds.torch.Loader(job.batches("train")), wds.torch.Loader(job.batches("val"))

    def save():
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "loader": wds.gather_states(train)}
        if dist.get_rank() == 0:
            torch.save(state, job.own_checkpoint)

    if job.checkpoint:
        state = torch.load(job.checkpoint)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])
        train.continue_from(state["loader"])
    for _ in range(train.next_epoch, EPOCHS):
        for batch in train:
            job.trains_on(batch["number"])
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]).backward()
            optimizer.step()
            if job.steps == job.save_at:
                save()
        job.note(validation=evaluate(model, validation)[0])
        if job.save_at == "epoch's end":
            save()
    job.ends_with(model.parameters(), *evaluate(model, validation))
