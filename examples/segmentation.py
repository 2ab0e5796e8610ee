"""Trains a small network to label pixels. The samples have a photo "jpg" and a palette mask "seg.png".

python segmentation.py 'shards/train-*.tar' --classes 21
"""

import argparse

import torch
from torch import nn

import libwds as wds
import libwds.torch

UNLABELLED = 255

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("shards")
parser.add_argument("--classes", type=int, default=21)
parser.add_argument("--epochs", type=int, default=3)
flags = parser.parse_args()

# The mask gets the photo's crop and flip. It keeps its class numbers, since it takes the nearest pixel.
crop = wds.image.random_resized_crop("jpg", (64, 96), scale=(0.5, 1), format="torchrgb", masks="seg.png")
loader = wds.torch.Loader(wds.dataset(flags.shards, shuffle=500).fields("jpg", "seg.png").decode(crop).batched(8))

torch.manual_seed(0)
model = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, flags.classes, 1))
optimizer = torch.optim.Adam(model.parameters(), 3e-2)
for epoch in range(flags.epochs):
    right = labelled = 0
    for batch in loader:
        scores, labels = model(batch["jpg"]), batch["seg.png"].long()
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(scores, labels, ignore_index=UNLABELLED))
        optimizer.step()
        right += int((scores.argmax(1) == labels).sum())
        labelled += int((labels != UNLABELLED).sum())
    print(f"epoch {epoch}: accuracy {right / labelled:.2f}")
