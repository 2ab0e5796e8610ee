"""Packs tokens into batches of rows, and prints its rate: packers.py libwds|webdataset WORKERS SHARD..."""

import hashlib
import json
import sys
import time
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import torch
import webdataset

import libwds as wds

LENGTH, WINDOW, BATCH = 4096, 128, 8
Sample = dict[str, Any]


def fullest(sizes: dict[int, int], room: int) -> list[int]:
    """The oldest of the subsets that fill the room best. Bit n of a number says that a sum of n can be made."""
    sums, tried = [1], []
    for number, size in sizes.items():
        if sums[-1] >> room:
            break
        if size <= room:
            sums.append((sums[-1] | sums[-1] << size) & ((2 << room) - 1))
            tried.append(number)
    chosen, left = [], sums[-1].bit_length() - 1
    for before, number in zip(reversed(sums[:-1]), reversed(tried), strict=True):
        if not before >> left & 1:
            chosen.append(number)
            left -= sizes[number]
    return chosen[::-1]


def row_of(samples: list[Sample]) -> Sample:
    tokens, segments, positions = (np.zeros(LENGTH, kind) for kind in (np.int32, np.int32, np.int64))
    offsets = [0]
    for segment, sample in enumerate(samples, 1):
        start, end = offsets[-1], offsets[-1] + len(sample["npy"])
        tokens[start:end], segments[start:end], positions[start:end] = sample["npy"], segment, np.arange(end - start)
        offsets.append(end)
    arrays = {"npy": tokens, "npy.segment": segments, "npy.position": positions}
    return arrays | {"npy.offsets": np.array(offsets, np.int32), "__keys__": [own["__key__"] for own in samples]}


def packed_samples(samples: Iterable[Sample]) -> Iterator[Sample]:
    """The same rule as libwds has."""
    numbered, held, sizes, read, total = enumerate(samples), {}, dict[int, int](), 0, 0
    while True:
        taken: list[Sample] = []
        room = LENGTH
        while True:
            while (not sizes or read - next(iter(sizes)) < WINDOW) and (entry := next(numbered, None)):
                held[read], sizes[read] = entry[1], len(entry[1]["npy"])
                total, read = total + sizes[read], read + 1
            oldest = next(iter(sizes), None)
            if oldest is None or (taken and (sizes[oldest] > room or total >= 2 * room)):
                break
            room, total = room - sizes[oldest], total - sizes.pop(oldest)
            taken.append(held.pop(oldest))
        if not taken:
            return
        for number in fullest(sizes, room):
            total -= sizes.pop(number)
            taken.append(held.pop(number))
        yield row_of(taken)


def collate(rows: list[Sample]) -> Sample:
    lists = {name: [row[name] for row in rows] for name in rows[0]}
    return lists | {name: np.stack(lists[name]) for name in ("npy", "npy.segment", "npy.position")}


def as_it_is(batch: Any) -> Any:
    return batch


def batches_of(library: str, workers: int, shards: list[str]) -> Iterable[Sample]:
    if library == "libwds":
        return wds.Loader(wds.dataset(shards).decode().packed_samples("npy", LENGTH, window=WINDOW).batched(BATCH))
    batches = webdataset.WebDataset(shards, shardshuffle=False).decode().compose(packed_samples).batched(BATCH, collate)
    loader: Iterable[Sample] = torch.utils.data.DataLoader(batches, None, num_workers=workers, collate_fn=as_it_is)
    return loader


def main() -> None:
    batches = batches_of(sys.argv[1], int(sys.argv[2]), sys.argv[3:])
    start = time.perf_counter()
    rows, samples, tokens, digest = 0, 0, 0, hashlib.sha256()
    for batch in batches:
        rows += len(batch["__keys__"])
        samples += sum(map(len, batch["__keys__"]))
        tokens += sum(ends.item(-1) for ends in batch["npy.offsets"])
        digest.update(repr(batch["__keys__"]).encode())
    rate = samples / (time.perf_counter() - start)
    result = {"samples_per_second": rate, "full": tokens / (rows * LENGTH), "rows": digest.hexdigest()}
    print(json.dumps(result))


if __name__ == "__main__":
    main()
