"""Trains a small network to classify utterances of any length. The samples have a sound and a "cls".

python speech.py 'shards/train-*.tar' --classes 35
"""

import argparse

import torch
from torch import nn

import libwds as wds
import libwds.torch

RATE, WINDOW = 16_000, 400

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("shards")
parser.add_argument("--classes", type=int, default=35)
parser.add_argument("--epochs", type=int, default=3)
flags = parser.parse_args()

# Every file becomes mono at 16 kHz, of 10 seconds at most. A batch holds up to 20 seconds, padding included.
utterances = (
    wds.dataset(flags.shards, shuffle=500)
    .fields("wav;flac;mp3;m4a;opus", "cls")
    .decode(wds.audio.waveform("wav", RATE, seconds=10, pad=False))
)
loader = wds.torch.Loader(utterances.batched_by_tokens("wav", 20 * RATE, padding=wds.Padding(multiple=WINDOW)))

torch.manual_seed(0)
model = nn.Linear(WINDOW // 2 + 1, flags.classes)
optimizer = torch.optim.Adam(model.parameters(), 3e-2)
for epoch in range(flags.epochs):
    right = seen = 0
    for batch in loader:
        spectra = torch.fft.rfft(batch["wav"].unflatten(1, (-1, WINDOW))).abs().log1p()
        scores = model(spectra.sum(1) * WINDOW / batch["wav.length"][:, None].clamp(min=1))  # The padding adds nothing.
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(scores, batch["cls"]))
        optimizer.step()
        right += int((scores.argmax(1) == batch["cls"]).sum())
        seen += len(scores)
    print(f"epoch {epoch}: accuracy {right / seen:.2f}")
