"""Packing against a Python generator, and reading five seconds of a long sound against decoding all of it."""

import itertools
import pathlib
import statistics
import subprocess
import sys
import timeit

import numpy as np
from common import SHARDS_IN_A_SET, Setup, print_table, run_json

import libwds as wds

CORES = 2


def token_shards(setup: Setup, median: int, deviation: float, count: int = 100_000) -> list[pathlib.Path]:
    """Their lengths are log-normal, without those that no row of 4,096 could hold."""
    folder = setup.work / f"tokens{median}x{deviation}"
    if not (folder / f"{SHARDS_IN_A_SET - 1}.tar").exists():
        random = np.random.default_rng(0)
        lengths = (1 + int(random.lognormal(np.log(median), deviation)) for _ in itertools.count())
        with wds.ShardWriter(folder / "%d.tar", max_samples=count // SHARDS_IN_A_SET, overwrite=True) as writer:
            for number, length in enumerate(itertools.islice((own for own in lengths if own <= 4096), count)):
                writer.write({"__key__": str(number), "npy": random.integers(0, 50_000, length, np.int32)})
    shards = sorted(folder.glob("*.tar"))
    for shard in shards:
        shard.read_bytes()
    return shards


def race_packing(setup: Setup) -> None:
    table = []
    for median, deviation in [(100, 1), (400, 1), (1000, 0.5), (1500, 1)]:
        shards = token_shards(setup, median, deviation)
        program = [sys.executable, pathlib.Path(__file__).with_name("packers.py")]
        kinds = [("libwds", 0), ("webdataset", 0), ("webdataset", CORES)]
        rounds = [[run_json([*program, *kind, *shards], CORES) for kind in kinds] for _ in range(setup.rounds)]
        if rounds[0][0]["rows"] != rounds[0][1]["rows"]:
            sys.exit("the two packers give different rows; make bench/packers.py follow the library's rule")
        rates = [[own["samples_per_second"] for own in results] for results in rounds]
        ratio = statistics.median(ours / max(theirs) for ours, *theirs in rates)
        medians = [f"{statistics.median(column):,.0f}" for column in zip(*rates, strict=True)]
        table.append([f"{median:,}, {deviation}", f"{rounds[0][0]['full']:.2%}", *medians, f"{ratio:.1f}x"])
    print_table(["Median, sigma", "Full", "libwds", "webdataset", "with 2 workers", "Against the faster"], table)


def ten_minutes(path: pathlib.Path) -> bytes:
    """A sweep, a pulsing tone and noise, in stereo at 44.1 kHz and in the encoder's default settings."""
    if not path.exists():
        signal = "aevalsrc=sin(2*PI*(200+3*t)*t)/3+random(0)/9|sin(2*PI*300*t)*sin(9*t)/2:d=600:s=44100"
        subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-f", "lavfi", "-i", signal, path], check=True)
    return path.read_bytes()


def compare_seek(data: bytes, rate: int | None, rounds: int) -> list[str]:
    whole = wds.audio.decode(data, rate=rate)
    starts = [0, 100, 297, 500, 595]

    def seconds(start: float, end: float | None) -> float:
        return statistics.median(
            timeit.repeat(lambda: wds.audio.decode(data, start, end, rate=rate), number=1, repeat=rounds)
        )

    parts = [wds.audio.decode(data, start, start + 5, rate=rate)["waveform"] for start in starts]
    error = max(
        np.abs(part - whole["waveform"][:, start * whole["rate"] :][:, : part.shape[1]]).max()
        for start, part in zip(starts, parts, strict=True)
    )
    full, slowest = seconds(0, None), max(seconds(start, start + 5) for start in starts)
    return [
        f"{full * 1000:,.0f} ms",
        f"{slowest * 1000:.1f} ms",
        f"1/{full / slowest:.0f}",
        f"{error:.0e}" if error else "0",
    ]


def measure_seeks(setup: Setup) -> None:
    rows = [
        [
            kind,
            f"{rate:,}" if rate else "its own",
            *compare_seek(ten_minutes(setup.work / f"long.{kind}"), rate, setup.rounds),
        ]
        for kind in ("wav", "flac", "mp3", "opus")
        for rate in (None, 16_000)
    ]
    print_table(["Format", "Rate", "All", "Five seconds", "Share", "Largest difference"], rows)
