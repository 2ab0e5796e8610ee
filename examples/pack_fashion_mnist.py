"""Writes Fashion-MNIST as shards of PNG files: pack_fashion_mnist.py IDX_FOLDER SHARD_FOLDER

The data is by Zalando Research, under the MIT licence. Debian's package dataset-fashion-mnist has it.
"""

import gzip
import pathlib
import sys

import numpy as np

import libwds as wds


def pack(source: pathlib.Path, prefix: str, pattern: pathlib.Path) -> None:
    # The files start with headers of 16 and 8 bytes.
    pixels = gzip.decompress((source / f"{prefix}-images-idx3-ubyte.gz").read_bytes())[16:]
    labels = gzip.decompress((source / f"{prefix}-labels-idx1-ubyte.gz").read_bytes())[8:]
    pictures = np.frombuffer(pixels, np.uint8).reshape(-1, 28, 28)
    with wds.ShardWriter(pattern, max_samples=9000, overwrite=True) as writer:
        for number, (picture, label) in enumerate(zip(pictures, labels, strict=True)):
            writer.write({"__key__": f"{prefix}-{number:05}", "png": picture, "cls": label})


if __name__ == "__main__":
    source, target = map(pathlib.Path, sys.argv[1:])
    target.mkdir(parents=True, exist_ok=True)
    pack(source, "train", target / "train-%d.tar")
    pack(source, "t10k", target / "test-%d.tar")
