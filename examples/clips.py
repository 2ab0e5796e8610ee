"""Trains a small network to classify videos from random clips. The samples have a video and a "cls".

python clips.py 'shards/train-*.tar' --classes 400
"""

import argparse

import torch
from torch import nn

import libwds as wds
import libwds.torch

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("shards")
parser.add_argument("--classes", type=int, default=400)
parser.add_argument("--epochs", type=int, default=3)
flags = parser.parse_args()

# Eight frames over one second, with one crop for all. The shuffle buffers hold files, not frames.
crop = wds.video.random_resized_crop("mp4", wds.video.Clip(8, rate=8), 32, format="torchrgb")
clips = wds.dataset(flags.shards, shuffle=50).fields("mp4;webm;mkv;mov;avi", "cls").decode(crop)
loader = wds.torch.Loader(clips.batched(8), on_error="skip")

torch.manual_seed(0)
model = nn.Sequential(
    nn.Conv3d(3, 16, 3), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(16, flags.classes)
)
optimizer = torch.optim.Adam(model.parameters(), 3e-2)
for epoch in range(flags.epochs):
    right = seen = 0
    for batch in loader:
        scores = model(batch["mp4"].transpose(1, 2))  # The batch is [clips, frames, channels, height, width].
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(scores, batch["cls"]))
        optimizer.step()
        right += int((scores.argmax(1) == batch["cls"]).sum())
        seen += len(scores)
    print(f"epoch {epoch}: accuracy {right / seen:.2f}")
