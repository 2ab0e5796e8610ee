"""Times one pass of another loader: peers.py dali|webdataset|compat JOB FIELD CORES SHARD...

Each peer's clock starts when its pipeline is built, so imports and DALI's reading of its indexes are free.
With compat, the job "crop" is "train" with the native crop.
"""

import functools
import importlib
import json
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

BATCH = 50
Pass = Callable[[], Iterator[int]]


def with_dali(job: str, field: str, cores: int, shards: list[str]) -> Pass:
    import dali_recipes
    from nvidia.dali import fn, pipeline_def

    def read() -> Any:
        # Mapped memory that nothing decodes would never be read.
        return fn.readers.webdataset(
            name="shards",
            paths=shards,
            index_paths=[f"{shard}.idx" for shard in shards],
            ext=[field, "cls"],
            dont_use_mmap=job == "raw",
        )

    def plain(read: dali_recipes.Reader) -> tuple[Any, Any]:
        data, label = read()
        if job == "train":
            crop = fn.resize(fn.decoders.image_random_crop(data, random_area=(0.08, 1)), size=(224, 224))
            data = fn.flip(crop, horizontal=fn.random.coin_flip())
        elif job == "eval":
            data = fn.crop(fn.resize(fn.decoders.image(data), resize_shorter=256), crop=(224, 224))
        return data, label

    define = {"recipe": dali_recipes.recipe, "multicrop": dali_recipes.multicrop}.get(job, pipeline_def(plain))
    pipeline = define(read, batch_size=BATCH, num_threads=cores, device_id=None)
    pipeline.build()
    return lambda: (len(pipeline.run()[1]) for _ in range(pipeline.epoch_size("shards") // BATCH))


def with_webdataset(package: str, job: str, field: str, cores: int, shards: list[str]) -> Pass:
    import torch
    import torchvision_recipes

    def only_sizes(sample: dict[str, Any]) -> tuple[int, int]:
        """Spares the workers from sending the bytes to the main process."""
        return len(sample[field]), len(sample["cls"])

    torch.set_num_threads(1)
    wds = importlib.import_module(package)
    samples = wds.WebDataset(shards, shardshuffle=False)
    if job == "raw":
        samples = samples.map(only_sizes)
    elif job == "crop":
        import libwds

        samples = samples.decode(libwds.image.random_resized_crop(field, 224, format="torchrgb8")).to_tuple(
            field, "cls"
        )
    else:
        samples = samples.decode("pil").to_tuple(field, "cls").map(torchvision_recipes.transform_for(job))
    batches = samples.batched(BATCH)
    if job == "recipe":
        batches = batches.map(torchvision_recipes.mixup(1000))
    loader = wds.WebLoader(batches, batch_size=None, num_workers=cores if cores > 1 else 0)
    return lambda: (len(batch[1]) for batch in loader)


def main() -> None:
    peer, job, field, cores, *shards = sys.argv[1:]
    package = "libwds.compat" if peer == "compat" else peer
    prepare = with_dali if peer == "dali" else functools.partial(with_webdataset, package)
    one_pass = prepare(job, field, int(cores), shards)
    start = time.perf_counter()
    count = sum(one_pass())
    print(json.dumps({"samples": count, "samples_per_second": count / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main()
