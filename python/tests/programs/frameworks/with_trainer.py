import torch
import transformers
from job import BATCH, EPOCHS, Model

import libwds.huggingface


class WithLoss(Model):
    def __init__(self, job):
        super().__init__()
        self.job = job

    def forward(self, x, y, number):
        if self.training:
            self.job.trains_on(number)
        predicted = super().forward(x)
        return {"loss": torch.nn.functional.mse_loss(predicted, y), "predicted": predicted}


def run(job):
    class Validation(transformers.TrainerCallback):
        def on_evaluate(self, args, state, control, metrics, **others):
            if trainer.is_in_train:
                job.note(validation=metrics["eval_loss"])
                # Without a length the trainer counts only steps, of which three ranks need fewer.
                control.should_training_stop |= trainer._run.batches.loader.current_epoch == EPOCHS - 1

    saving = {"save_steps": job.save_at} if isinstance(job.save_at, int) else {"save_strategy": "epoch"}
    arguments = transformers.TrainingArguments(
        job.own_checkpoint,
        use_cpu=True,
        per_device_train_batch_size=BATCH,
        per_device_eval_batch_size=BATCH,
        learning_rate=0.05,
        eval_strategy="epoch",
        label_names=["y"],
        **saving | ({"num_train_epochs": EPOCHS} if job.has_length else {"max_steps": 7 * EPOCHS}),
    )
    model, validation = WithLoss(job), job.samples("val")
    trainer = libwds.huggingface.Trainer(
        model, arguments, train_dataset=job.samples("train"), eval_dataset=validation, callbacks=[Validation]
    )
    trainer.train(job.checkpoint and transformers.trainer_utils.get_last_checkpoint(job.checkpoint))
    predictions = trainer.predict(validation).predictions
    assert trainer.evaluated_keys == [str(number) for number in range(37)]
    rows = (range(37), predictions) if arguments.process_index == 0 else ([], [])
    job.ends_with(model.parameters(), trainer.evaluate()["eval_loss"], *rows)
