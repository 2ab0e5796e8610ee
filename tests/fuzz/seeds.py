"""Writes a first valid input for each fuzzer: seeds.py FOLDER."""

import io
import pathlib
import sys
import zipfile

import cbor2
import msgpack
import numpy as np
import safetensors.numpy
import torch
from PIL import Image
from webdataset import tenbin

DATA = pathlib.Path(__file__).parents[2] / "testdata" / "v1"


def saved(save):
    buffer = io.BytesIO()
    save(buffer)
    return buffer.getvalue()


def without_checksums(archive):
    """The pickle alone, which the fuzzer wraps, since a zip's CRC would reject nearly every mutation."""
    with zipfile.ZipFile(io.BytesIO(archive)) as files:
        return files.read(next(name for name in files.namelist() if name.endswith("data.pkl")))


array = np.arange(24, dtype="int16").reshape(2, 3, 4)
value = {"a": [1, -2.5, None, "text"], "b": {"c": True}}
picture = Image.fromarray(np.arange(16 * 12 * 3, dtype="uint8").reshape(16, 12, 3))
noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (27, 41, 3), dtype="uint8"))
exif = Image.Exif()
exif[274] = 6
seeds = {
    "tar": [(DATA / "words-0.tar").read_bytes()[-3072:]],
    "offsets": [path.read_bytes() for path in (DATA / "words.index.offsets").iterdir()],
    "state": [path.read_bytes() for path in sorted(DATA.parent.glob("v*/state*.json"))],
    "index": [(DATA / "words.index.json").read_bytes()],
    "url": [b"https://user:pw@example.org:80/a/train-01.tar?x=1", b"file:///a/b.c.d", b"pipe:cat a.tar"],
    "list": [b"# shards\r\na-{0..3}.tar\n\n/b.tar\n"],
    "yaml": [b"prefix: a/\nbuckets: [b]\ndatasets:\n- shards: 's{0..3}.tar'\n  choose: 2\n"],
    "braces": [b"a{01..10..3}{b,c{d,e}}\\{{a..f}"],
    "dali": [b"v1.2 2\njpg 512 10 a.jpg cls 1536 1 a.cls\njpg 2560 10 b.jpg\n"],
    "json": [b'{"a": [1, NaN, -Infinity, "\\u00e9\\ud800"], "b": 1e400}'],
    "npy": [saved(lambda file: np.save(file, array)), saved(lambda file: np.save(file, array.T.astype(">f4")))],
    "npz": [saved(lambda file: np.savez_compressed(file, x=array))],
    "ten": [bytes(tenbin.encode_buffer([array]))],
    "mp": [msgpack.packb(value)],
    "cbor": [cbor2.dumps(value)],
    "safetensors": [safetensors.numpy.save({"a": array, "b": np.ones(0)}, {"note": "x"})],
    "pth": [
        without_checksums(
            saved(lambda file: torch.save({"a": [torch.ones(3), 1.5, None], 2: torch.nn.ReLU().state_dict()}, file))
        ),
        without_checksums(saved(lambda file: torch.save(torch.from_numpy(array).permute(2, 0, 1), file))),
    ],
    "jpeg": [
        saved(lambda file, kind=kind, more=more: noise.save(file, "JPEG", subsampling=kind, **more))
        for kind in range(3)
        for more in (
            {},
            {"optimize": True, "quality": 100},
            {"restart_marker_blocks": 2},
            {"restart_marker_blocks": 17},
        )
    ]
    + [saved(lambda file: noise.convert("L").save(file, "JPEG"))],
    "image": [
        saved(lambda file, kind=kind: picture.save(file, kind, exif=exif))
        for kind in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM", "JPEG2000")
    ],
}
for name, inputs in seeds.items():
    folder = pathlib.Path(sys.argv[1]) / name
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(content)
