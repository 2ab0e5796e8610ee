"""Runs the checks and the measurements, and prints a line for each."""

import argparse
import faulthandler
import pathlib
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator

import torch

import libwds as wds

from . import _collectives, _copies, _speed

_TIME_LIMIT = 290


def _report(title: str, part: Callable[[], Iterator[tuple[str, bool | None]]]) -> bool:
    """Prints what a part finds, and returns whether all of it holds. A result of None is only a figure."""
    print(f"\n{title}", flush=True)
    all_hold = True
    try:
        for text, holds in part():
            print(f"  {'' if holds is None else 'ok: ' if holds else 'FAILED: '}{text}", flush=True)
            all_hold = all_hold and holds is not False
    except Exception:
        print(f"  FAILED: {traceback.format_exc()}", flush=True)
        return False
    return all_hold


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python -m libwds.torch.check_cuda",
        description=sys.modules[__package__ or ""].__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "photos", type=pathlib.Path, nargs="?", help="a folder of JPEGs; without it, no speed is measured"
    )
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="with cpu, only some checks apply")
    parser.add_argument("--seconds", type=float, default=2, help="how long to measure each number of threads (2)")
    arguments = parser.parse_args()
    photos = _speed.photos_in(arguments.photos) if arguments.photos else []
    if arguments.photos and not photos:
        parser.error(f"{str(arguments.photos)!r} is no folder with .jpg or .jpeg files in it or below it")
    device = torch.device(arguments.device)
    if device.type == "cuda" and not torch.cuda.is_available():
        print("torch finds no CUDA device, so nothing was checked", file=sys.stderr)
        return 2
    faulthandler.dump_traceback_later(_TIME_LIMIT, exit=True)  # A hang then shows where it is.
    print(f"libwds {wds.__version__}, torch {torch.__version__}")
    with tempfile.TemporaryDirectory() as folder:
        numbers = _copies.write_numbers(folder)
        parts = {
            "Copies": lambda: _copies.check_copies(numbers, device),
            "Collectives": lambda: _collectives.check_collectives(numbers, device, folder),
        }
        if photos:
            parts["Speed"] = lambda: _speed.measure(photos, device, folder, arguments.seconds)
        if device.type == "cuda":  # It comes last, since a capture that has failed leaves CUDA unusable.
            parts["CUDA graphs"] = lambda: _copies.check_graph(numbers)
        results = [_report(title, part) for title, part in parts.items()]
    print("\nAll checks hold." if all(results) else "\nSome checks FAILED.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
