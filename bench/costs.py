"""Gzip against zlib, the serial share of the work, and memory over more data."""

import gzip
import statistics
import time
import zlib

from common import Setup, print_table


def zlib_seconds(packed: bytes) -> float:
    """Inflating alone, with no tar parsing, in blocks that stay in the cache."""
    start = time.perf_counter()
    inflater = zlib.decompressobj(wbits=31)
    view = memoryview(packed)
    for at in range(0, len(packed), 1 << 16):
        inflater.decompress(view[at : at + (1 << 16)])
    return time.perf_counter() - start


def run(setup: Setup) -> None:
    photos = setup.photo_shards(2400)
    rows = []
    for name, shard in ("photos", setup.photo_shards(8000)[0]), ("short texts", setup.text_shards(100_000)[0]):
        path = shard.with_suffix(".tgz")
        if not path.exists():
            path.write_bytes(gzip.compress(shard.read_bytes(), 6))
        packed = path.read_bytes()
        ratios = [zlib_seconds(packed) / setup.bench([path], cores=1)["seconds"] for _ in range(3 * setup.rounds)]
        rows.append(
            [f"Reading gzipped {name} on one core, against zlib's inflate alone", f"{statistics.median(ratios):.1f}x"]
        )

    once = [setup.bench([*photos, "--job", "train"]) for _ in range(setup.rounds)]
    tenfold = setup.bench([*photos * 10, "--job", "train"])
    rows += [
        ["`train`: CPU time outside the pool, on all reading threads together", f"{tenfold['serial_share']:.1%}"],
        ["`train`: peak memory for 2,400 photos", f"{max(each['peak_memory'] for each in once) / 1e6:.0f} MB"],
        ["`train`: peak memory for 24,000 photos", f"{tenfold['peak_memory'] / 1e6:.0f} MB"],
    ]
    print_table(["Measure", "Result"], rows)
