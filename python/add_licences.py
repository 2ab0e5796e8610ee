"""Put the licences of the libraries that a repaired wheel holds into that wheel.

usage: add_licences.py WHEEL
"""

import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# These are compiled into the wheel from headers, so auditwheel does not see them.
HEADER_ONLY = {"libcli11-dev", "libutfcpp-dev", "nlohmann-json3-dev"}
COMMON_LICENCES = Path("/usr/share/common-licenses")


def bundled_packages(dist_info: Path) -> set[str]:
    """Return the system packages from which auditwheel says that it has copied libraries."""
    components = json.loads((dist_info / "sboms/auditwheel.cdx.json").read_text())["components"]
    return {part["name"] for part in components if not part["purl"].startswith("pkg:pypi/")}


def copy_licences(packages: set[str], folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright")
        shutil.copy(notice, folder / f"{package}.txt")
        # Debian's notices point to the common licences rather than repeat them.
        for name in re.findall(r"common-licenses/([\w.-]*\w)", notice.read_text(errors="replace")):
            if (COMMON_LICENCES / name).exists():
                shutil.copy(COMMON_LICENCES / name, folder / f"{name}.txt")
    nanobind = importlib.metadata.distribution("nanobind").read_text("licenses/LICENSE")
    assert nanobind is not None
    (folder / "nanobind.txt").write_text(nanobind)


def main(wheel: Path) -> None:
    def run_wheel(*arguments: str | Path) -> None:
        subprocess.run([sys.executable, "-m", "wheel", *arguments], check=True, stdout=subprocess.DEVNULL)

    with tempfile.TemporaryDirectory() as unpacked:
        run_wheel("unpack", wheel, "--dest", unpacked)
        (dist_info,) = Path(unpacked).glob("*/*.dist-info")
        copy_licences(bundled_packages(dist_info) | HEADER_ONLY, dist_info / "licenses")
        wheel.unlink()
        run_wheel("pack", dist_info.parent, "--dest-dir", wheel.parent)


if __name__ == "__main__":
    try:
        main(Path(sys.argv[1]))
    except FileNotFoundError as error:
        # Systems other than Debian keep their licences elsewhere, and the wheel works without them.
        print(f"The wheel lacks its libraries' licences; add them before you pass it on: {error}", file=sys.stderr)
