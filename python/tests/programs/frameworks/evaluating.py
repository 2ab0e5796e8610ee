"""Evaluation in a loop of the user's own."""

import torch

import libwds as wds


@torch.no_grad()
def evaluate(model, loader):
    """The whole job's mean loss, and this rank's numbers and predictions."""
    sums, numbers, predictions = {"loss": 0.0, "samples": 0}, [], []
    for batch in loader:
        predicted = model(batch["x"])
        sums["loss"] += (predicted - batch["y"]).square().sum().item()
        sums["samples"] += len(predicted)
        numbers += batch["number"].tolist()
        predictions += predicted.tolist()
    sums = wds.sum_metrics(sums)
    return sums["loss"] / sums["samples"], numbers, predictions
