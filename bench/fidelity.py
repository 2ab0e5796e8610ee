"""Random resized crops of each photo, against Pillow's bilinear resize of the same crop."""

import io
import pathlib
import statistics
import subprocess
import tempfile

import numpy as np
import webdataset
from common import FORMATS, Setup, converted, print_table
from PIL import Image


def psnr(ours: bytes, crop: Image.Image) -> float:
    pixels = np.load(io.BytesIO(ours))
    expected = crop.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR)
    error = np.mean((pixels - np.asarray(expected, dtype=float)) ** 2)
    return float(10 * np.log10(255**2 / max(error, 1e-6)))


def measure(setup: Setup, photos: list[pathlib.Path]) -> list[str]:
    """The lowest and the median closeness, with and without the short cuts."""
    crops = setup.work / "crops.tar"
    subprocess.run([setup.programs / "crops", crops, *photos], check=True)
    results: dict[str, list[float]] = {"scaled.npy": [], "exact.npy": []}
    for sample in webdataset.WebDataset(str(crops), shardshuffle=False):
        x, y, width, height = np.load(io.BytesIO(sample["crop.npy"]))
        photo = Image.open(sample["path.txt"].decode()).convert("RGB")
        for field, values in results.items():
            values.append(psnr(sample[field], photo.crop((x, y, x + width, y + height))))
    crops.unlink()
    return [f"{choose(values):.1f} dB" for values in results.values() for choose in (min, statistics.median)]


def run(setup: Setup) -> None:
    rows = [["as they are", *measure(setup, setup.photos)]]
    with tempfile.TemporaryDirectory() as folder:
        copies = [pathlib.Path(folder, str(number)) for number in range(len(setup.photos))]
        for kind in FORMATS:
            for photo, copy in zip(setup.photos, copies, strict=True):
                copy.write_bytes(converted(photo, kind))
            rows.append([f"`{kind}`", *measure(setup, copies)])
    print_table(["Photos", "Lowest PSNR", "Median", "Lowest without `dct_scaling`", "Median without it"], rows)
