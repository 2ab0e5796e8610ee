"""Fails if files or folders include each other. It takes the project's C++ files as arguments.

The entries of a folder are its sub-folders and its own files, each file on its own. An include orders two entries of
the deepest folder that holds both of its ends. So one graph shows the cycles between files and those between folders.
"""

import graphlib
import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

# For each pair of entries, the includes that lead from the first to the second.
Edges = dict[tuple[str, str], list[str]]

INCLUDE = re.compile(r'\s*#\s*include\s*["<](.+?)[">]')
ROOTS = ["python/src", "tests", "src", "include"]


def includes_in(file: str, files: set[str]) -> Iterator[tuple[int, str]]:
    """The line and the target of each include that names one of `files`."""
    folders = [os.path.dirname(file), *(root for root in ROOTS if file.startswith(root + "/")), "src", "include"]
    for number, line in enumerate(Path(file).read_text(encoding="utf-8").splitlines(), 1):
        if match := INCLUDE.match(line):
            candidates = (os.path.normpath(os.path.join(folder, match[1])) for folder in folders)
            if target := next((candidate for candidate in candidates if candidate in files), None):
                yield number, target


def entries_around(file: str) -> list[str]:
    """The folders that hold the file, from the outermost, and then the file. Public headers count as part of src."""
    folders = re.sub(r"^include/wds/", "src/", file).split("/")[:-1]
    return [*itertools.accumulate(folder + "/" for folder in folders), file]


def edges_between(files: set[str]) -> Edges:
    edges: Edges = defaultdict(list)
    for file in sorted(files):
        for line, target in includes_in(file, files):
            pairs = zip(entries_around(file), entries_around(target), strict=False)
            edge = next(((above, below) for above, below in pairs if above != below), (file, target))
            edges[edge].append(f"{file}:{line}: includes {target}")
    return edges


def find_cycle(edges: Edges) -> list[str]:
    """The entries along a cycle, with the first one repeated at the end. It is empty if there is no cycle."""
    sorter: graphlib.TopologicalSorter[str] = graphlib.TopologicalSorter()
    for above, below in edges:
        sorter.add(below, above)
    try:
        sorter.prepare()
    except graphlib.CycleError as error:
        return list(error.args[1])
    return []


def main() -> int:
    edges = edges_between({file for file in sys.argv[1:] if os.path.exists(file)})
    status = 0
    while cycle := find_cycle(edges):
        # The step with the fewest includes is most likely the wrong one. Dropping it uncovers further cycles.
        weakest, *others = sorted(itertools.pairwise(cycle), key=lambda edge: len(edges[edge]))
        print(f"Includes run in a cycle: {' -> '.join(cycle)}. Move what they share into the lower one.")
        for include in edges.pop(weakest):
            print(f"  {include}")
        for first, *rest in (edges[edge] for edge in others):
            print(f"  {first}" + (f" (and {len(rest)} more in this direction)" if rest else ""))
        status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
