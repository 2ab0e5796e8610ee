"""Writes a shard and reads it back, with each library that an installed libwds must bring."""

import pathlib
import tempfile

import numpy as np

import libwds as wds

picture = np.full((8, 8, 3), 128, np.uint8)
sound = {"waveform": np.zeros((1, 100), np.float32), "rate": 8000}
with tempfile.TemporaryDirectory() as folder:
    with wds.TarWriter(pathlib.Path(folder, "a.tar.zst")) as writer:
        writer.write({"__key__": "a", "jpg": picture, "png": picture, "webp": picture, "flac": sound, "txt.gz": "b"})
    (batch,) = wds.Loader(wds.dataset(folder).decode("rgb8", wds.audio.decoder()).batched(1))
assert all(np.array_equal(batch[field][0], picture) for field in ("jpg", "png", "webp"))
assert (batch["flac"][0]["rate"], batch["txt.gz"]) == (8000, ["b"])
