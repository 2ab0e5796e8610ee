"""Checks a repaired wheel's tag and libraries, and adds their licences.

usage: finish.py WHEEL OUTPUT_FOLDER LICENCE_FOLDER...
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# Any other library would have come in by accident, and its licence would be missing or might be the GPL.
EXPECTED = (
    {"archive", "bz2", "lz4", "lzma", "zstd", "isal", "csv", "utf8proc"}
    | {"curl", "nghttp2", "ssl", "crypto"}
    | {"jpeg", "png16", "gif", "webp", "webpdemux", "sharpyuv", "tiff", "Lerc", "deflate", "avif", "dav1d"}
    | {"sndfile", "mpg123", "mp3lame", "soxr"}
)


def run_wheel(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "wheel", *arguments], check=True, stdout=subprocess.DEVNULL)


def main(wheel: Path, output: Path, *licences: Path) -> None:
    if "manylinux_2_28" not in wheel.name:
        sys.exit(f"{wheel} is not for glibc 2.28; `auditwheel show` names the symbols that are too new")
    with tempfile.TemporaryDirectory() as unpacked:
        run_wheel("unpack", wheel, "--dest", unpacked)
        (dist_info,) = Path(unpacked).glob("*/*.dist-info")
        bundled = {file.name.removeprefix("lib").split("-")[0] for file in (dist_info.parent / "libwds.libs").iterdir()}
        if bundled != EXPECTED:
            sys.exit(f"{wheel} lacks {sorted(EXPECTED - bundled)}, and should not hold {sorted(bundled - EXPECTED)}")
        for folder in licences:
            owner = folder.parent.stem if folder.name == "licenses" else folder.name
            shutil.copytree(folder, dist_info / "licenses" / owner)
        output.mkdir(parents=True, exist_ok=True)
        run_wheel("pack", dist_info.parent, "--dest-dir", output)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
