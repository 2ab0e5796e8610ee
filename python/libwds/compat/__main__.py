"""Runs a script, or with -m a module, in which `import webdataset` gives libwds.compat."""

import argparse
import os
import runpy
import sys

from ._install import install


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m libwds.compat", description=__doc__)
    parser.add_argument("-m", dest="is_module", action="store_true", help="the program is a module")
    parser.add_argument("program")
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    sys.argv = sys.argv[1 + given.is_module :]  # argparse would drop a "--".
    if not given.is_module:
        sys.path.insert(0, os.path.dirname(os.path.realpath(given.program)))
    install()
    if given.is_module:
        runpy.run_module(given.program, run_name="__main__", alter_sys=True)
    else:
        runpy.run_path(given.program, run_name="__main__")


if __name__ == "__main__":
    main()
