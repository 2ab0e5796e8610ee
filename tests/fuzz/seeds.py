"""Writes a first valid input for each fuzzer: seeds.py FOLDER."""

import io
import pathlib
import struct
import sys
import wave
import zipfile

import cbor2
import msgpack
import numpy as np
import safetensors.numpy
import torch
from PIL import Image, PngImagePlugin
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


def bmp_with_runs(bits, compression):
    header = struct.pack("<IiiHHI12xI4x", 40, 8, 2, 1, bits, compression, 4)
    row = b"\4\1" + b"\0\4" + b"\1\2\3\0"[: bits // 2] + b"\0\0"
    return b"BM" + struct.pack("<I4xI", 99, 70) + header + bytes(range(16)) + row * 2 + b"\0\1"


def write_wav(file):
    with wave.open(file, "wb") as sound:
        sound.setparams((3, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(range(240)))


array = np.arange(24, dtype="int16").reshape(2, 3, 4)
records = [("a", "M8[2s]", (2,)), ("é", [("b", "S3")])]
value = {"a": [1, -2.5, None, "text"], "b": {"c": True}}
picture = Image.fromarray(np.arange(16 * 12 * 3, dtype="uint8").reshape(16, 12, 3))
noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (27, 41, 3), dtype="uint8"))
exif = Image.Exif()
exif[274] = 6
small = noise.crop((0, 0, 13, 11))
texts = PngImagePlugin.PngInfo()
texts.add_text("Raw profile type exif", f"\nexif\n32\n{exif.tobytes().hex()}", zip=True)
texts.add_itxt("XML:com.adobe.xmp", 'tiff:Orientation="3"')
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
    "json": [
        b'{"a": [1, NaN, -Infinity, "\\u00e9\\ud800"], "b": 1e400}',
        b'{"z": 123456789012345678901, "a": {}, "z": [1]}',
    ],
    "npy": [saved(lambda file: np.save(file, array)), saved(lambda file: np.save(file, array.T.astype(">f4")))]
    + [saved(lambda file, own=own: np.save(file, np.zeros((2, 2), own).T)) for own in ("U2", ">c8", records)],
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
            {"progressive": True},
            {"progressive": True, "quality": 100, "restart_marker_blocks": 3},
        )
    ]
    + [saved(lambda file: noise.convert("L").save(file, "JPEG"))],
    "image": [
        saved(lambda file, kind=kind: picture.save(file, kind, exif=exif))
        for kind in ("JPEG", "PNG", "GIF", "WEBP", "BMP", "TIFF", "PPM", "JPEG2000")
    ],
    "png": [
        saved(lambda file, own=own, level=level: own.save(file, "PNG", compress_level=level, exif=exif, pnginfo=texts))
        for own in (small.convert(mode) for mode in ("L", "LA", "RGB", "RGBA"))
        for level in (0, 6)
    ],
    "webp": [
        saved(lambda file, more=more: noise.save(file, "WEBP", **more))
        for more in ({}, {"lossless": True}, {"exif": exif}, {"save_all": True, "append_images": [noise.rotate(9)]})
    ],
    "bmp": [saved(lambda file, mode=mode: small.convert(mode).save(file, "BMP")) for mode in ("1", "P", "RGB", "RGBA")]
    + [bmp_with_runs(8, 1), bmp_with_runs(4, 2)],
    "tiff": [
        saved(lambda file, mode=mode, how=how: small.convert(mode).save(file, "TIFF", compression=how, exif=exif))
        for mode in ("1", "LA", "P", "RGBA", "CMYK", "YCbCr", "LAB", "F", "I;16")
        for how in (None, "packbits")
    ],
    "sound": [b"ID3\3\0\0\0\0\0\1x" + saved(write_wav) + b"TAG" + bytes(125), saved(write_wav)[:40] + bytes(99)],
}
for name, inputs in seeds.items():
    folder = pathlib.Path(sys.argv[1]) / name
    folder.mkdir(parents=True, exist_ok=True)
    for number, content in enumerate(inputs):
        (folder / f"seed-{number}").write_bytes(content)
