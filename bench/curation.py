"""Views and jobs: the bytes that a view reads, its speed from a server, the cost of making one, and a job's scaling."""

import contextlib
import functools
import os
import pathlib
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from common import Setup, print_table
from network import nginx

import libwds as wds

DELAY_SECONDS = 0.02
WINDOW_RATE = "300m"  # Linux's largest default TCP window, 6 MB, in each round trip.
ROWS_IN_A_SHARD = 10_000
MAKING = """
import sys, time, libwds as wds, pyarrow.compute as pc
start = time.perf_counter()
pool = wds.Shards(sys.argv[1]).with_table(sys.argv[2] or wds.beside(".parquet"))
pool.where(pc.field("score") > 0.7).save(sys.argv[1] + "/top.view.json")
print(time.perf_counter() - start, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1e3)
"""
JOB = """
import sys, libwds as wds
crop = wds.image.resize_center_crop("jpg", 256, 224)
if sys.argv[3] == "add_fields":
    embed = lambda batch: {"mean.npy": batch["jpg"].mean((1, 2))}
    wds.jobs.add_fields(sys.argv[1], sys.argv[2], embed, prepare=lambda s: s.decode(crop), threads=1, progress=False)
else:
    shrink = lambda s: s.decode(crop)
    wds.jobs.reshard(sys.argv[1], sys.argv[2] + "/%d.tar", shuffle=True, max_samples=1000, prepare=shrink, threads=1,
                     jpeg_quality=90, progress=False)
"""


def blobs(setup: Setup, size: int, count: int) -> pathlib.Path:
    """Four indexed shards of samples of that size."""
    folder = setup.work / f"blobs{size}"
    if not folder.exists():
        content = np.random.default_rng(0).bytes(size)
        with wds.ShardWriter(folder / "%02d.tar", max_samples=count // 4) as writer:
            for number in range(count):
                writer.write({"__key__": str(number), "bin": content})
    return folder


def save_view(folder: pathlib.Path, share: float) -> set[str]:
    count = wds.Shards(folder).count()
    keys = {str(number) for number in np.random.default_rng(1).choice(count, int(share * count), replace=False)}
    wds.Shards(folder).only(keys).save(folder / "some.view.json")
    return keys


def seconds_of(samples: wds.Pipeline) -> float:
    start = time.perf_counter()
    for _ in wds.Loader(samples.fields("bin").batched(64)):
        pass
    return time.perf_counter() - start


def bytes_read(setup: Setup) -> None:
    def counters() -> np.ndarray:
        lines = dict(line.split(": ") for line in pathlib.Path("/proc/self/io").read_text().splitlines())
        return np.array([int(lines["rchar"]), int(lines["read_bytes"])])

    folder = blobs(setup, 100_000, 16_000)
    own = 100_000 * len(save_view(folder, 0.1))
    for shard in folder.glob("*.tar"):
        with shard.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    before = counters()
    seconds_of(wds.dataset(folder / "some.view.json"))
    asked, from_disk = (counters() - before) / own
    print_table(
        ["Read", "Times the view's own bytes"],
        [["by the program", f"{asked:.2f}"], ["from the disk", f"{from_disk:.2f}"]],
    )


@contextlib.contextmanager
def delayed(root: pathlib.Path, rate: str = "0") -> Iterator[str]:
    """nginx, which waits before each answer, and may limit each to some bytes a second."""
    directives = (
        f"limit_rate {rate}; location / {{ auth_request /wait; }} location = /wait {{ echo_sleep {DELAY_SECONDS}; }}"
    )
    with nginx(root, directives, "load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;") as base:
        yield base


def from_a_server(setup: Setup) -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    rows = []
    for size, count, share in [
        (100_000, 16_000, 0.1),
        (100_000, 16_000, 0.5),
        (100_000, 16_000, 0.9),
        (1000, 400_000, 0.1),
    ]:
        folder = blobs(setup, size, count)
        keys = save_view(folder, share)
        row = [f"{share:.0%} of {size // 1000} kB samples"]
        for server in (nginx, delayed, functools.partial(delayed, rate=WINDOW_RATE)):
            with server(folder) as base:
                everything = wds.dataset(f"{base}/index.json")
                ways = [wds.dataset(f"{base}/some.view.json"), everything, everything.select(is_among(keys))]
                times = [[seconds_of(way) for way in ways] for _ in range(setup.rounds)]
            view, all_samples, selected = (statistics.median(own) for own in zip(*times, strict=True))
            row.append(f"{all_samples / view:.1f}x, {selected / view:.1f}x")
        rows.append(row)
    print_table(["View", "No delay", "20 ms", "20 ms, 300 MB/s a connection"], rows)


def is_among(keys: set[str]) -> Callable[[dict[str, Any]], bool]:
    return lambda sample: sample["__key__"] in keys


def pool(setup: Setup, rows: int) -> pathlib.Path:
    """Indexed shards with a table beside each, and all rows once more in one table, in another order."""
    folder = setup.work / f"pool{rows}"
    if not (folder / "all.parquet").exists():
        scores = np.random.default_rng(0).random(rows)
        table = pa.table({"key": [f"{number:09d}" for number in range(rows)], "score": scores})
        with wds.ShardWriter(folder / "%05d.tar.zst", max_samples=ROWS_IN_A_SHARD, overwrite=True) as writer:
            for key in table["key"].to_pylist():
                writer.write({"__key__": key, "txt": b""})
        for shard in range(rows // ROWS_IN_A_SHARD):
            pq.write_table(table.slice(shard * ROWS_IN_A_SHARD, ROWS_IN_A_SHARD), folder / f"{shard:05d}.parquet")
        pq.write_table(table.take(scores.argsort()), folder / "all.parquet")
    return folder


def making(setup: Setup) -> None:
    rows = []
    for count in (1_000_000, 10_000_000):
        folder = pool(setup, count)
        for name, table in [("beside the shards", ""), ("one file", f"{folder}/all.parquet")]:
            command = [sys.executable, "-c", MAKING, str(folder), table]
            seconds, peak = map(float, subprocess.check_output(command).split())
            bits = 8 * sum(path.stat().st_size for path in folder.glob("top.view.*")) / count
            rows.append([f"{count:,}", name, f"{seconds:.1f} s", f"{peak:.0f} MB", f"{bits:.2f}"])
    print_table(["Rows", "Table", "Time", "Peak memory", "Saved bits for each sample"], rows)


def job_seconds(setup: Setup, kind: str, ranks: int) -> float:
    source, output = setup.photo_shards(8000)[0].parent, setup.work / "job"
    shutil.rmtree(output, ignore_errors=True)
    start = time.perf_counter()
    processes = [
        subprocess.Popen(
            ["taskset", "-c", str(cpu), sys.executable, "-c", JOB, source, output, kind],
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": str(ranks)},
        )
        for rank, cpu in enumerate(sorted(os.sched_getaffinity(0))[:ranks])
    ]
    if any(process.wait() for process in processes):
        raise RuntimeError(f"{kind} has failed")
    return time.perf_counter() - start


def scaling(setup: Setup) -> None:
    rows = []
    for kind in ("add_fields", "reshard"):
        ratios = [job_seconds(setup, kind, 1) / job_seconds(setup, kind, 2) for _ in range(setup.rounds)]
        rows.append([f"`{kind}`", f"{statistics.median(ratios):.2f}x"])
    print_table(["Job", "Two processes against one"], rows)


def run(setup: Setup) -> None:
    for part in (bytes_read, from_a_server, making, scaling):
        part(setup)
