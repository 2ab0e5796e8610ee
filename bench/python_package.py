"""The Python package against `wds bench` and against webdataset, and its memory and import time."""

import pathlib
import statistics
import subprocess
import sys

from common import Setup, print_table, run_json

HERE = pathlib.Path(__file__).parent
CORES = 2


def import_seconds() -> float:
    code = "import numpy, time; start = time.perf_counter(); import libwds; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", code]))


def run(setup: Setup) -> None:
    photos, texts = setup.photo_shards(2400), setup.text_shards(100_000)

    def ours(job: str, shards: list[pathlib.Path], epochs: int = 1) -> list[object]:
        return [sys.executable, HERE / "python_loader.py", job, CORES, epochs, *shards]

    def command(job: str) -> list[object]:
        return [setup.programs / "wds", "bench", "--json", "--job", job, "--threads", CORES, *photos]

    def webdataset(job: str, field: str, shards: list[pathlib.Path]) -> list[object]:
        return [sys.executable, HERE / "peers.py", "webdataset", job, field, CORES, *shards]

    torchvision = "torchvision's crop and flip in `processes=2`"
    pairs = {
        ("`train`", "`wds bench`"): (ours("train", photos), command("train")),
        ("`eval`", "`wds bench`"): (ours("eval", photos), command("eval")),
        ("`small`", "webdataset"): (ours("raw", texts), webdataset("raw", "txt", texts)),
        (torchvision, "webdataset"): (ours("torchvision", photos), webdataset("train", "jpg", photos)),
    }
    rows = []
    for (job, other), commands in pairs.items():
        rounds = [[run_json(own, CORES)["samples_per_second"] for own in commands] for _ in range(setup.rounds)]
        own, theirs = (statistics.median(rates) for rates in zip(*rounds, strict=True))
        rows.append([job, f"{own:,.0f}", other, f"{theirs:,.0f}", f"{own / theirs:.2f}x"])
    print_table(["Job", "libwds in Python", "Against", "Its rate", "Ratio"], rows)

    memory = run_json(ours("memory", setup.text_shards(8000), 100))["memory"]
    measures = [[f"Memory after epoch {epoch}", f"{memory[epoch - 1]:.0f} MB"] for epoch in (1, 10, 100)]
    measures.append(["`import libwds`, after NumPy", f"{statistics.median(import_seconds() for _ in range(5)):.2f} s"])
    print_table(["Measure", "Result"], measures)
