"""Checks that C++ files compile on their own, since a batch hides a missing #include.

It takes the flags from the compile_commands.json of a build folder, and the project's C++ files on standard input.
"""

import argparse
import json
import math
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Together these take about a minute of CPU.
RECENT_FILES = 8
SLICE_FILES = 16

# These headers need libraries that the sources nearest to them do not have.
COMPILED_LIKE = {
    "include/wds/old_torch": "src/torch/",
    "include/wds/opencv": "src/image/",
    "tests/docs/": "examples/train.cpp",
}


def commands_in(build: Path) -> dict[str, list[str]]:
    """The compiler and flags of each source. The sources in a batch get the batch's."""
    commands = {}
    for unit in json.loads((build / "compile_commands.json").read_text()):
        words = shlex.split(unit["command"])
        is_batch = Path(unit["file"]).name.startswith("unity_")
        for source in re.findall(r'#include "(.+)"', Path(unit["file"]).read_text()) if is_batch else [unit["file"]]:
            commands[os.path.relpath(source)] = words[: words.index("-o")]
    return commands


def command_for(file: str, commands: dict[str, list[str]]) -> list[str]:
    """A header, or a source that this build leaves out, borrows the flags of the source with the nearest path."""
    place = next((like for start, like in COMPILED_LIKE.items() if file.startswith(start)), file)
    place = place.replace("include/wds/", "src/")
    nearest = place if place in commands else max(commands, key=lambda at: len(os.path.commonprefix([at, place])))
    return [*commands[nearest], "-fsyntax-only", "-w", "-x", "c++", file]


def git(*arguments: str) -> list[str]:
    return subprocess.check_output(["git", *arguments], text=True).splitlines()


def bounded_part(files: list[str]) -> list[str]:
    """The files that changed last, and a slice that moves on with each commit."""
    changed = git("diff", "--name-only", "HEAD") + git("ls-files", "--others", "--exclude-standard")
    changed += git("log", "--max-count=20", "--name-only", "--format=")
    recent = [file for file in dict.fromkeys(changed) if file in files][:RECENT_FILES]
    # A slice takes files from all folders, so that none gets all the slow ones that include libtorch.
    slices = math.ceil(len(files) / SLICE_FILES)
    commits = int(git("rev-list", "--count", "HEAD")[0])
    return list(dict.fromkeys(recent + files[commits % slices :: slices]))


def compiles(command: list[str]) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(f"{command[-1]} does not compile on its own; include what it uses:\n{result.stderr}", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("paths", nargs="*", help='files, folders or "all"; by default a bounded part of the files')
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()

    files = sorted(file for file in sys.stdin.read().splitlines() if os.path.exists(file))
    if not arguments.paths:
        files = bounded_part(files)
    elif arguments.paths != ["all"]:
        named = {path: [file for file in files if Path(file).is_relative_to(path)] for path in arguments.paths}
        if empty := [path for path in named if not named[path]]:
            parser.error(f"{empty[0]} holds no C++ file; give a path from the repository's root")
        files = list(dict.fromkeys(file for found in named.values() for file in found))

    commands = commands_in(arguments.build)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        results = list(pool.map(compiles, (command_for(file, commands) for file in files)))
    print(f"{sum(results)} of {len(files)} files compile on their own.")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
