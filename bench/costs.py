"""Gzip against zlib, the serial share of the work, and memory over more data."""

import gzip
import pathlib
import statistics
import subprocess
import time
from collections.abc import Sequence

from common import Setup, pinned, print_table


def zlib_seconds(shards: Sequence[pathlib.Path]) -> float:
    """libarchive's own program, which unpacks with zlib, checks no CRC and keeps no member."""
    start = time.perf_counter()
    for shard in shards:
        subprocess.run(pinned(["bsdtar", "-xOf", shard], cores=1), stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def busiest_serial_share(command: Sequence[object]) -> float:
    """Of all threads outside the pool, the largest share that one has of the CPU time, in mid-run."""
    with subprocess.Popen(pinned(command), stdout=subprocess.DEVNULL) as process:

        def thread_times() -> dict[pathlib.Path, int]:
            time.sleep(2)
            threads = pathlib.Path(f"/proc/{process.pid}/task").iterdir()
            return {thread: int((thread / "schedstat").read_text().split()[0]) for thread in threads}

        before, after = thread_times(), thread_times()
        used = {thread: after[thread] - before[thread] for thread in after}
        serial = [used[thread] for thread in used if (thread / "comm").read_text() != "wds-pool\n"]
        process.terminate()
    return max(serial) / sum(used.values())


def run(setup: Setup) -> None:
    photos = setup.photo_shards(2400)
    rows = []
    for name, (shard, *_) in (
        ("texts of 20 kB", setup.text_shards(8000, words=3000)),
        ("texts of 250 bytes", setup.text_shards(100_000)),
        ("photos, which barely shrink,", setup.photo_shards(8000)),
    ):
        path = shard.with_suffix(".tgz")
        if not path.exists():
            path.write_bytes(gzip.compress(shard.read_bytes(), 6))
        shards = [path] * 8
        ratios = [zlib_seconds(shards) / setup.bench(shards, cores=1)["seconds"] for _ in range(3 * setup.rounds)]
        rows.append([f"Gzipped {name} on one core, against `bsdtar` with zlib", f"{statistics.median(ratios):.1f}x"])

    once = [setup.bench([*photos, "--job", "train"]) for _ in range(setup.rounds)]
    tenfold = setup.bench([*photos * 10, "--job", "train"])
    for job, shards in ("train", photos * 4), ("recipe", photos * 2):
        busiest = busiest_serial_share([setup.programs / "wds", "bench", *photos * 400, "--job", job])
        together = setup.bench([*shards, "--job", job])["serial_share"]
        rows += [
            [f"`{job}`: CPU time of the busiest thread outside the pool", f"{busiest:.1%}"],
            [f"`{job}`: CPU time of all those threads together", f"{together:.1%}"],
        ]
    rows += [
        ["`train`: peak memory for 2,400 photos", f"{max(each['peak_memory'] for each in once) / 1e6:.0f} MB"],
        ["`train`: peak memory for 24,000 photos", f"{tenfold['peak_memory'] / 1e6:.0f} MB"],
    ]
    print_table(["Measure", "Result"], rows)
