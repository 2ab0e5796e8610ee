"""What each step from webdataset to the native pipeline gains."""

import pathlib
import statistics
import sys

from common import Setup, print_table, run_json

HERE = pathlib.Path(__file__).parent
CORES = 2


def run(setup: Setup) -> None:
    jobs = {
        "train": ("train", "jpg", setup.photo_shards(2400)),
        "raw": ("raw", "jpg", setup.photo_shards(8000)),
        "small": ("raw", "txt", setup.text_shards(100_000)),
    }
    rows = []
    for title, (job, field, shards) in jobs.items():
        steps: dict[str, list[object]] = {
            "webdataset": [HERE / "peers.py", "webdataset", job, field, CORES],
            "import": [HERE / "peers.py", "compat", job, field, CORES],
            "crop": [HERE / "peers.py", "compat", "crop", field, CORES] if job == "train" else [],
            "native": [HERE / "python_loader.py", job, CORES, 1],
        }
        runs = [
            (name, run_json([sys.executable, *arguments, *shards], CORES)["samples_per_second"])
            for _ in range(setup.rounds)
            for name, arguments in steps.items()
            if arguments
        ]
        theirs, *ours = (statistics.median([rate for who, rate in runs if who == name] or [0]) for name in steps)
        rows.append([f"`{title}`", f"{theirs:,.0f}/s", *(f"{rate / theirs:.2f}x" if rate else "" for rate in ours)])
    print_table(["Job", "webdataset", "1. The import", "2. The native crop", "3. The native pipeline"], rows)
