"""Measures the crop's rate, and how long a model waits for it."""

import itertools
import pathlib
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch

import libwds as wds

from .._loader import Loader
from ._copies import Findings
from ._resnet import resnet50

_SAMPLES = 2000


def photos_in(folder: pathlib.Path) -> list[pathlib.Path]:
    """The first JPEG files in a folder and below it."""
    files = (path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg") and path.is_file())
    return list(itertools.islice((path for path in files if not path.name.startswith(".")), _SAMPLES))


def _rate(items: Iterator[Any], seconds: float, wait: Callable[[], None] = lambda: None) -> float:
    """Items in a second, once the queues that filled at the start have been used up."""
    for duration in (seconds / 3, seconds):
        wait()
        count, start = 0, time.perf_counter()
        while count == 0 or time.perf_counter() < start + duration:
            next(items)
            count += 1
    wait()
    return count / (time.perf_counter() - start)


def measure(photos: list[pathlib.Path], device: torch.device, folder: str, seconds: float) -> Findings:
    with wds.ShardWriter(f"{folder}/photos/%d.tar") as writer:
        for number, photo in enumerate(photos):
            writer.write({"__key__": str(number), "jpg": photo.read_bytes(), "cls": number % 1000})
    crops = wds.dataset(f"{folder}/photos", shuffle=200).repeat().decode(wds.image.random_resized_crop("jpg", 224))
    options: dict[str, Any] = {"rank": 0, "world_size": 1, "device": device}
    size = 256 if device.type == "cuda" else 2
    cores = Loader(crops, **options).stats().threads
    kilobytes = sum(photo.stat().st_size for photo in photos) / len(photos) / 1000
    yield f"random crops of 224 x 224 from {len(photos)} photos of {kilobytes:.0f} kB, delivered to the device:", None
    for threads in sorted({cores, *(1 << power for power in range(cores.bit_length()))}):
        with Loader(crops.batched(64), threads=threads, **options) as loader:
            yield f"{threads:5} threads: {64 * _rate(iter(loader), seconds):7,.0f} pictures a second", None
    with Loader(crops.batched(size), **options) as loader:
        yield from _measure_model(iter(loader), device, size, 4 * seconds)


def _measure_model(batches: Iterator[Any], device: torch.device, size: int, seconds: float) -> Findings:
    model = resnet50().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
    is_gpu = device.type == "cuda"
    precision = torch.bfloat16 if is_gpu and torch.cuda.get_device_capability() >= (8, 0) else torch.float16
    torch.backends.cudnn.benchmark = True

    def step(batch: Any) -> None:
        with torch.autocast(device.type, precision, enabled=is_gpu):
            loss = torch.nn.functional.cross_entropy(model(batch["jpg"].permute(0, 3, 1, 2) / 255), batch["cls"])
        loss.backward()  # type: ignore[no-untyped-call]
        optimizer.step()
        optimizer.zero_grad()

    wait = torch.cuda.synchronize if is_gpu else lambda: None
    step(first := next(batches))
    alone = size * _rate(map(step, itertools.repeat(first)), seconds, wait)
    fed = size * _rate(map(step, batches), seconds, wait)
    yield f"ResNet-50 trains on {alone:,.0f} pictures a second from one fixed batch of {size},", None
    yield f"and on {fed:,.0f} from the loader, so it waits for data {max(0.0, 1 - fed / alone):.1%} of the time", None
