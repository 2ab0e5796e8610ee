import accelerate
import torch
from job import BATCH, EPOCHS, Model, optimizer_of

import libwds as wds


def run(job):
    accelerator = accelerate.Accelerator(cpu=True)
    model = Model()
    loaders = wds.torch.Loader(job.batches("train")), wds.torch.Loader(job.batches("val"))
    model, optimizer, train, validation = accelerator.prepare(model, optimizer_of(model), *loaders)

    @torch.no_grad()
    def evaluate():
        parts = []
        for batch in validation:
            predicted = model(batch["x"])
            loss = torch.nn.functional.mse_loss(predicted, batch["y"])
            parts.append(accelerator.gather_for_metrics((loss.repeat(BATCH), batch["number"], predicted)))
        losses, numbers, predictions = map(torch.cat, zip(*parts, strict=True))
        return losses.mean().item(), *((numbers, predictions) if accelerator.is_main_process else ([], []))

    if job.checkpoint:
        accelerator.load_state(job.checkpoint)
    for epoch in range(train.next_epoch, EPOCHS):
        # Accelerate's own examples skip what a checkpoint has trained on, which must not be skipped twice.
        is_resumed = job.checkpoint and epoch == train.current_epoch
        for batch in accelerate.skip_first_batches(train, train.position) if is_resumed else train:
            job.trains_on(batch["number"])
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]))
                optimizer.step()
                optimizer.zero_grad()
            if job.steps == job.save_at:
                accelerator.save_state(job.own_checkpoint)
        job.note(validation=evaluate()[0])
        if job.save_at == "epoch's end":
            accelerator.save_state(job.own_checkpoint)
    job.ends_with(model.parameters(), *evaluate())
