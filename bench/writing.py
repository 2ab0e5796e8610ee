"""Writing small samples against webdataset, and how `wds pack` and `wds reshard` grow with their input."""

import pathlib
import shutil
import statistics
import subprocess
import time
from typing import Any

import webdataset
from common import Setup, print_table, run_json, sentences

import libwds
import libwds.compat

SAMPLES = 100_000


def python_rate(package: Any, options: dict[str, int], texts: list[str], folder: pathlib.Path) -> float:
    folder.mkdir()
    start = time.perf_counter()
    with package.ShardWriter(f"{folder}/%d.tar", **options) as writer:
        for number, text in enumerate(texts):
            writer.write({"__key__": str(number), "txt": text, "cls": number % 100})
    seconds = time.perf_counter() - start
    shutil.rmtree(folder)
    return len(texts) / seconds


def compare_writers(setup: Setup, scratch: pathlib.Path) -> None:
    texts = list(sentences(SAMPLES, 38))
    theirs = {"maxcount": 12_500, "verbose": 0}
    writers = {
        "webdataset": lambda: python_rate(webdataset, theirs, texts, scratch),
        "C++": lambda: run_json([setup.programs / "measure", "write", scratch])["samples_per_second"],
        "Python": lambda: python_rate(libwds, {"max_samples": 12_500}, texts, scratch),
        "`libwds.compat`": lambda: python_rate(libwds.compat, theirs, texts, scratch),
    }
    rounds = [[write() for write in writers.values()] for _ in range(setup.rounds)]  # type: ignore[no-untyped-call]
    rates = [statistics.median(column) for column in zip(*rounds, strict=True)]
    rows = [[name, f"{rate:,.0f}", f"{rate / rates[0]:.1f}x"] for name, rate in zip(writers, rates, strict=True)]
    print_table(["`ShardWriter` of", "Samples a second", "Against webdataset"], rows)


def cost(setup: Setup, scratch: pathlib.Path, *arguments: object) -> list[str]:
    """The time and the peak memory of a command whose last argument is added here: the pattern of its output."""
    command = ["time", "--format=%e %M", setup.programs / "wds", *arguments, scratch / "out/%06d.tar.gz"]
    done = subprocess.run(list(map(str, command)), check=True, capture_output=True, text=True)
    shutil.rmtree(scratch / "out")
    seconds, kilobytes = done.stderr.split()[-2:]
    return [f"{float(seconds):.1f} s", f"{int(kilobytes) / 1000:.0f} MB"]


def measure_growth(setup: Setup, scratch: pathlib.Path) -> None:
    rows = []
    for count in (100_000, 1_000_000):
        (files := scratch / "files").mkdir(parents=True, exist_ok=True)
        with open(scratch / "table.csv", "w") as table:
            print("path,caption,score", file=table)
            for number, text in enumerate(sentences(count, 8)):
                (files / f"{number}.bin").write_text(text)
                print(f"{number}.bin,{text},{number / 7}", file=table)
        pack = ["pack", "--max-samples=10000", files]
        rows.append([f"`pack`, {count:,} files", *cost(setup, scratch, *pack)])
        manifest = ["--manifest", scratch / "table.csv", "--text-column=caption"]
        rows.append([f"`pack --manifest`, {count:,} rows", *cost(setup, scratch, *pack, *manifest)])
    shutil.rmtree(files)
    texts, photos = setup.text_shards(SAMPLES), setup.photo_shards(2400)
    for shards in (200, 2000):
        rows.append(
            [
                f"`reshard` into {shards:,} shards",
                *cost(setup, scratch, "reshard", f"--max-samples={SAMPLES // shards}", *texts),
            ]
        )
    for threads in (1, 2):
        flags = ["--max-samples=300", f"--threads={threads}"]
        rows.append([f"`reshard` of photos, `--threads {threads}`", *cost(setup, scratch, "reshard", *flags, *photos)])
    shutil.rmtree(scratch)
    print_table(["Command, writing gzipped shards", "Time", "Peak memory"], rows)


def run(setup: Setup) -> None:
    scratch = setup.work / "writing"
    shutil.rmtree(scratch, ignore_errors=True)
    compare_writers(setup, scratch)
    measure_growth(setup, scratch)
