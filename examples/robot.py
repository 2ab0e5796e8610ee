"""Trains a small policy on windows of robot episodes. It needs torch and FFmpeg.

    python robot.py episodes/

An episode has the videos "top.mp4" and "wrist.mp4", which may differ in frame rate and size, and "action.npy" with a
row for each frame of one of them. If the folder does not exist, it gets made-up episodes in which the action is the
place of a moving bar. The top camera sees only its x, and the wrist camera only its y.
"""

import argparse
import pathlib
import subprocess
import tempfile

import numpy as np
import numpy.typing as npt
import torch
from torch import nn

import libwds as wds
import libwds.torch

SECONDS = 0.5  # Of each window.


def film(places: npt.NDArray[np.float64], rate: int, side: int) -> bytes:
    """A video of a bar at those places, from -1 to 1."""
    bars = 255 * np.exp(-20 * (np.linspace(-1.2, 1.2, side) - places[:, None]) ** 2)
    frames = bars[:, None].repeat(side, 1).astype(np.uint8)
    with tempfile.NamedTemporaryFile(suffix=".mp4") as file:
        source = f"-f rawvideo -pix_fmt gray -s {side}x{side} -r {rate} -i -"
        command = f"ffmpeg -v error -y {source} -pix_fmt yuv420p -g {rate}".split()
        subprocess.run([*command, file.name], input=frames.tobytes(), check=True)
        return pathlib.Path(file.name).read_bytes()


def make_up_episodes(folder: pathlib.Path) -> None:
    random = np.random.default_rng(0)
    with wds.ShardWriter(folder / "episodes-%03d.tar", max_samples=2) as writer:
        for number in range(8):
            times = np.arange(30 * random.integers(5, 10)) / 30
            action = np.sin(times[:, None] * [1, 1.3] + random.uniform(0, 2 * np.pi, 2))
            cameras = {"top.mp4": film(action[:, 0], 30, 64), "wrist.mp4": film(action[::3, 1], 10, 48)}
            writer.write({"__key__": f"{number:06d}", "action.npy": action.astype(np.float32), **cameras})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--epochs", type=int, default=6)
    flags = parser.parse_args()
    if not flags.folder.exists():
        make_up_episodes(flags.folder)

    # The policy sees the first two frames of each camera, 0.1 s apart, and predicts all the actions of the window.
    cameras = wds.video.resize_center_crop("*.mp4", wds.video.Clip(2, rate=10), 16, 16, format="torchl")
    windows = wds.dataset(flags.folder, shuffle=8).windows(cameras, wds.series("action.npy"), seconds=SECONDS, count=16)
    loader = wds.torch.Loader(windows.shuffle(100).batched(8))  # This shuffle mixes the windows of several episodes.

    torch.manual_seed(0)
    first = next(iter(loader))
    actions = first["action.npy"].shape[1:]
    model = nn.Sequential(
        nn.Flatten(), nn.Linear(2 * first["top.mp4"][0].numel(), 64), nn.ReLU(), nn.Linear(64, actions.numel())
    )
    optimizer = torch.optim.Adam(model.parameters(), 2e-3)
    for epoch in range(flags.epochs):
        total = 0.0
        for batch in loader:
            predicted = model(torch.cat([batch["top.mp4"], batch["wrist.mp4"]], 1)).unflatten(1, actions)
            loss = nn.functional.mse_loss(predicted, batch["action.npy"])
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            total += loss.item()
        print(f"epoch {epoch}: {len(loader)} steps, squared error {total / len(loader):.3f}")


if __name__ == "__main__":
    main()
