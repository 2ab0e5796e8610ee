"""Times the Python package, and prints JSON: python_loader.py JOB CORES EPOCHS SHARD...

The clock includes building the pipeline, listing the shards and starting any processes.
"""

import json
import pathlib
import resource
import sys
import time
from typing import Any

import libwds as wds


def with_torchvision(samples: wds.Pipeline) -> wds.Pipeline:
    """The very transform that peers.py gives to webdataset, on the same kind of picture."""
    from PIL import Image
    from torchvision.transforms import v2

    transform = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.PILToTensor()])
    return samples.decode("rgb8").map_dict(jpg=lambda pixels: transform(Image.fromarray(pixels)))


def resident_megabytes() -> float:
    return int(pathlib.Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def main() -> None:
    job, cores, epochs, *shards = sys.argv[1:]
    samples = wds.dataset(shards)
    options: dict[str, Any] = {"threads": int(cores)}
    if job == "train":
        samples = samples.decode(wds.image.random_resized_crop("jpg", 224))
    elif job == "eval":
        samples = samples.decode(wds.image.resize_center_crop("jpg", 256, 224))
    elif job == "torchvision":
        samples, options = with_torchvision(samples), {"processes": int(cores)}
    elif job == "memory":
        samples = wds.dataset(shards, shuffle=500).decode().map(lambda sample, rng: sample | {"noise": rng.random(256)})

    start = time.perf_counter()
    loader = wds.Loader(samples.batched(50), **options)
    count, memory = 0, []
    for _ in range(int(epochs)):
        count += sum(len(batch["cls"]) for batch in loader)
        memory.append(resident_megabytes())
    print(json.dumps({"samples": count, "samples_per_second": count / (time.perf_counter() - start), "memory": memory}))


if __name__ == "__main__":
    main()
