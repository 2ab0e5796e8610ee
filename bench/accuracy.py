"""Trains one small model through the native augmentation and through torchvision's, and compares their accuracy."""

import gzip
import io
import pathlib
import statistics
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
import torchvision_recipes
import webdataset
from common import Setup, print_table
from PIL import Image
from torchvision.transforms import v2

import libwds as wds

FASHION_MNIST = pathlib.Path("/usr/share/datasets/fashion-mnist")
SAMPLES, BATCH, EPOCHS, SEEDS, SCALE = 8000, 32, 4, 5, (0.6, 1.0)
Batches = Callable[[int], Iterable[tuple[Any, Any]]]


def coloured_jpegs(part: str) -> list[tuple[bytes, int]]:
    """Each picture gets a random tint, so that the changes of colour have something to work on."""
    pixels = np.frombuffer(
        gzip.decompress((FASHION_MNIST / f"{part}-images-idx3-ubyte.gz").read_bytes())[16:], np.uint8
    )
    labels = gzip.decompress((FASHION_MNIST / f"{part}-labels-idx1-ubyte.gz").read_bytes())[8:]
    tints = np.random.default_rng(0).uniform(0.5, 1, (SAMPLES, 3))
    samples = []
    for picture, tint, label in zip(pixels.reshape(-1, 28, 28, 1), tints, labels, strict=False):
        file = io.BytesIO()
        Image.fromarray((picture * tint).astype(np.uint8)).save(file, "JPEG", quality=95)
        samples.append((file.getvalue(), label))
    return samples


def through_libwds(shard: str, seed: int) -> Batches:
    changes = [
        wds.augment.rand_augment(interpolation="bilinear", fill=(124, 116, 104)),
        wds.augment.random_erasing(probability=0.25, noise=True),
    ]
    crop = wds.image.random_resized_crop(
        "jpg",
        28,
        scale=SCALE,
        format="torchrgb",
        normalize=wds.image.imagenet,
        interpolation="bicubic",
        augment=changes,
    )
    batches = wds.dataset(shard, shuffle=SAMPLES, workers=1).decode(crop).batched(BATCH)
    loader = wds.Loader(batches.mixup("jpg", "cls", 10, label_smoothing=0.1), seed=seed)
    return lambda epoch: ((torch.tensor(batch["jpg"]), torch.tensor(batch["cls"])) for batch in loader.epoch(epoch))


def through_torchvision(shard: str, seed: int) -> Batches:
    def batches(epoch: int) -> Any:
        samples = webdataset.WebDataset(shard, shardshuffle=False).shuffle(
            SAMPLES, initial=SAMPLES, seed=99 * seed + epoch
        )
        changed = samples.decode("pil").to_tuple("jpg", "cls").map_tuple(torchvision_recipes.recipe(28, SCALE))
        return changed.batched(BATCH).map(torchvision_recipes.mixup(10))

    return batches


def trained(batches: Batches) -> Any:
    nn = torch.nn
    blocks = [(nn.Conv2d(a, b, 3, 2, 1), nn.BatchNorm2d(b), nn.ReLU()) for a, b in ((3, 24), (24, 48))]
    model = nn.Sequential(*blocks[0], *blocks[1], nn.Flatten(), nn.Linear(48 * 7 * 7, 10))
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=EPOCHS * SAMPLES // BATCH)
    for epoch in range(EPOCHS):
        for pictures, shares in batches(epoch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(pictures), shares).backward()  # type: ignore[no-untyped-call]
            optimizer.step()
            schedule.step()
    return model.eval()


def run(setup: Setup) -> None:
    torch.set_num_threads(1)
    shard = str(setup.work / "fashion.tar")
    with webdataset.TarWriter(shard) as writer:
        for number, (file, label) in enumerate(coloured_jpegs("train")):
            writer.write({"__key__": str(number), "jpg": file, "cls": label})
    files, labels = zip(*coloured_jpegs("t10k"), strict=True)
    normalize = v2.Compose(torchvision_recipes.NORMALIZED)
    pictures = torch.stack([normalize(Image.open(io.BytesIO(file))) for file in files])
    rows = []
    for name, through in ("libwds", through_libwds), ("torchvision", through_torchvision):
        results = []
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            guesses = trained(through(shard, seed))(pictures).argmax(1)
            results.append(float((guesses == torch.tensor(labels)).float().mean()))
        rows.append([name, f"{statistics.mean(results):.1%}", ", ".join(f"{result:.1%}" for result in results)])
    print_table(["Augmented by", "Test accuracy", "For each seed"], rows)
