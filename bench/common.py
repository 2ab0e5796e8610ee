"""What the benchmarks share: their settings, their shards and timed runs of the program."""

import dataclasses
import io
import json
import os
import pathlib
import random
import string
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import webdataset
from PIL import Image

Sample = dict[str, Any]
SHARDS_IN_A_SET = 8
FORMATS: dict[str, dict[str, Any]] = {
    "progressive": {"format": "JPEG", "progressive": True, "quality": 90},
    "png": {"format": "PNG"},
    "webp": {"format": "WEBP", "quality": 85},
}


@dataclasses.dataclass(frozen=True)
class Setup:
    programs: pathlib.Path
    photos: list[pathlib.Path]
    work: pathlib.Path
    dali: pathlib.Path
    rounds: int
    chart: pathlib.Path | None

    def photo_shards(self, count: int) -> list[pathlib.Path]:
        """Shards with `count` photos, which repeat if the folder has fewer."""
        pictures = (self.photos[number % len(self.photos)].read_bytes() for number in range(count))
        return self._shards(f"photos{count}", count, ({"jpg": picture} for picture in pictures))

    def converted_shards(self, kind: str, count: int) -> list[pathlib.Path]:
        """The field stays "jpg", since every loader tells the format by the content."""
        pictures = (converted(self.photos[number % len(self.photos)], kind) for number in range(count))
        return self._shards(f"{kind}{count}", count, ({"jpg": picture} for picture in pictures))

    def text_shards(self, count: int, words: int = 38) -> list[pathlib.Path]:
        """38 words make about 250 bytes."""
        return self._shards(f"texts{count}x{words}", count, ({"txt": text} for text in sentences(count, words)))

    def _shards(self, name: str, count: int, samples: Iterable[Sample]) -> list[pathlib.Path]:
        """Written by the Python package, as most real shards are, and then read once into the page cache."""
        folder = self.work / name
        if not folder.exists():
            draft = folder.with_suffix(".part")
            draft.mkdir(parents=True, exist_ok=True)
            with webdataset.ShardWriter(f"{draft}/%d.tar", maxcount=count // SHARDS_IN_A_SET, verbose=0) as writer:
                for number, fields in enumerate(samples):
                    writer.write({"__key__": f"sample{number}", "cls": number % 100, **fields})
            draft.rename(folder)
        shards = sorted(folder.glob("*.tar"))
        for shard in shards:
            shard.read_bytes()
        return shards

    def bench(self, arguments: Sequence[object], cores: int | None = None) -> dict[str, Any]:
        return run_json([self.programs / "wds", "bench", "--json", *arguments], cores)


def converted(photo: pathlib.Path, kind: str) -> bytes:
    """The photo as Pillow saves it in one of `FORMATS`, with at most 1024 pixels on a side."""
    picture = Image.open(photo).convert("RGB")
    picture.thumbnail((1024, 1024))
    picture.save(file := io.BytesIO(), **FORMATS[kind])
    return file.getvalue()


def sentences(count: int, words: int) -> Iterator[str]:
    chance = random.Random(1)
    vocabulary = ["".join(chance.choices(string.ascii_lowercase, k=1 + rank % 10)) for rank in range(4000)]
    for _ in range(count):
        yield " ".join(chance.choices(vocabulary, k=words))


def pinned(command: Sequence[object], cores: int | None = None) -> list[str]:
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores]))
    return ["taskset", "-c", cpus, *map(str, command)]


def run_json(command: Sequence[object], cores: int | None = None) -> dict[str, Any]:
    result: dict[str, Any] = json.loads(subprocess.check_output(pinned(command, cores)))
    return result


def print_table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (heading, ["---"] * len(heading), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
    print()
