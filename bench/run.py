"""Runs benchmarks, and prints their tables. `./dev bench PHOTOS` installs what they need and calls this."""

import argparse
import hashlib
import pathlib
import subprocess
import sys

import accuracy
import costs
import curation
import fidelity
import media
import network
import python_package
import race
import sequences
import switch
import writing
from common import Setup

WITH_PHOTOS = {
    "race": race.run,
    "python": python_package.run,
    "switch": switch.run,
    "writing": writing.run,
    "costs": costs.run,
    "clips": media.race_clips,
    "packing": sequences.race_packing,
    "seeks": sequences.measure_seeks,
    "peak": media.predict_peaks,
    "network": network.run,
    "views": curation.run,
    "fidelity": fidelity.run,
    "accuracy": accuracy.run,
}
SCRIPTS = {"ranks": "many_ranks.py"}
SELF_CONTAINED = ("resume", "mixture", "resize", "changes", "scale", "shuffle", "memory")


def main() -> None:
    names = [*WITH_PHOTOS, *SCRIPTS, *SELF_CONTAINED]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=pathlib.Path, help="a folder with JPEG files, at any depth")
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(names)}; by default all")
    parser.add_argument("--rounds", type=int, default=3, help="runs of which the median counts")
    parser.add_argument("--chart", type=pathlib.Path, help="an SVG file to draw the race on two cores in")
    parser.add_argument("--programs", type=pathlib.Path, required=True, help="the folder with wds, measure and crops")
    parser.add_argument(
        "--cache", type=pathlib.Path, required=True, help="holds DALI's environment, and gets the shards"
    )
    flags = parser.parse_args()
    if unknown := set(flags.names) - set(names):
        parser.error(f"there is no benchmark {unknown.pop()!r}; choose from {', '.join(names)}")
    photos = sorted(path for path in flags.photos.resolve().rglob("*") if path.suffix.lower() in {".jpg", ".jpeg"})[
        :8000
    ]
    if not photos:
        sys.exit(f"{flags.photos} holds no .jpg or .jpeg files; name a folder of photos")

    work = flags.cache / "shards" / hashlib.sha256(repr(photos).encode()).hexdigest()[:12]
    work.mkdir(parents=True, exist_ok=True)
    setup = Setup(flags.programs.resolve(), photos, work, flags.cache / "dali" / "bin", flags.rounds, flags.chart)
    for name in flags.names or names:
        print(f"## {name}\n", flush=True)
        if name in WITH_PHOTOS:
            WITH_PHOTOS[name](setup)
        elif name in SCRIPTS:
            subprocess.run([sys.executable, pathlib.Path(__file__).with_name(SCRIPTS[name])], check=True)
            print()
        else:
            subprocess.run([setup.programs / "measure", name, work / "scratch"], check=True)
            print()


if __name__ == "__main__":
    main()
