"""Random resized crops of each photo, against Pillow's bilinear resize of the same crop."""

import io
import statistics
import subprocess

import numpy as np
import webdataset
from common import Setup, print_table
from PIL import Image


def psnr(ours: bytes, crop: Image.Image) -> float:
    pixels = np.load(io.BytesIO(ours))
    expected = crop.resize(pixels.shape[1::-1], Image.Resampling.BILINEAR)
    error = np.mean((pixels - np.asarray(expected, dtype=float)) ** 2)
    return float(10 * np.log10(255**2 / max(error, 1e-6)))


def run(setup: Setup) -> None:
    crops = setup.work / "crops.tar"
    subprocess.run([setup.programs / "crops", crops, *setup.photos], check=True)
    results: dict[str, list[float]] = {"scaled.npy": [], "exact.npy": []}
    for sample in webdataset.WebDataset(str(crops), shardshuffle=False):
        x, y, width, height = np.load(io.BytesIO(sample["crop.npy"]))
        photo = Image.open(sample["path.txt"].decode()).convert("RGB")
        for field, values in results.items():
            values.append(psnr(sample[field], photo.crop((x, y, x + width, y + height))))
    crops.unlink()
    print_table(
        ["`dct_scaling`", "Crops", "Lowest PSNR", "Median"],
        (
            [title, len(values), f"{min(values):.1f} dB", f"{statistics.median(values):.1f} dB"]
            for title, values in zip(("on", "off"), results.values(), strict=True)
        ),
    )
