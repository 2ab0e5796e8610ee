"""The Python side of python_test.cpp: peer.py TASK FOLDER."""

import io
import sys

import cbor2
import numpy as np
import torch
import webdataset as wds
from PIL import Image, ImageOps
from torchvision import transforms
from torchvision.transforms import functional


def exchange(folder):
    twelve = np.arange(12, dtype=np.float32).reshape(3, 4)
    colours = np.frombuffer(b"abcdefghijkl", np.uint8).reshape(2, 2, 3)
    tree = {"a": [1, 2.5, "猫", None]}
    plain = {"__key__": "d" * 120 + "/é", "cls": -7, "txt": "naïve", "txt.gz": "packed", "json": tree, "mp": tree}
    for name in "ours.tar", "ours.tgz":
        decoded = wds.WebDataset(f"{folder}/{name}", shardshuffle=False).decode(
            wds.handle_extension("cbor", cbor2.loads), "rgb8"
        )
        (ours,) = decoded
        assert {field: ours[field] for field in plain} == plain
        assert ours["cbor"] == tree
        for array in ours["npy"], ours["npz"]["x"], ours["ten"][0]:
            np.testing.assert_array_equal(array, twelve, strict=True)
        np.testing.assert_array_equal(ours["png"], colours, strict=True)

    tensor = torch.from_numpy(twelve)
    view = torch.cat([torch.zeros(1, 3), tensor.T]).contiguous()[1:].T
    with wds.TarWriter(f"{folder}/theirs.tar") as sink:
        arrays = {"npy": twelve, "npz": {"x": twelve}, "ten": [twelve], "png": colours, "cbor": cbor2.dumps(tree)}
        tensors = {"pth": tensor, "view.pth": view, "bfloat.pth": tensor.bfloat16(), "dict.pth": {"x": tensor}}
        sink.write(plain | arrays | tensors | {"object.pth": torch.nn.ReLU()})


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def unclipped_bicubic(image):
    """In floats: with 8 bits Pillow also clips the overshoot between its two passes, which we do not."""
    bands = [np.asarray(band.convert("F").resize((56, 56), Image.BICUBIC)) for band in image.split()]
    return np.stack(bands, -1).round().clip(0, 255).astype(np.uint8)


def image_cases():
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(0, 256, (40, 60, 4), np.uint8))
    alpha = coarse.resize((211, 140), Image.BICUBIC)
    photo = alpha.convert("RGB")
    files = [
        saved(photo, "JPEG", progressive=True),
        saved(photo, "JPEG", subsampling=0, restart_marker_rows=1),
        saved(photo.convert("L"), "JPEG"),
        saved(photo.convert("CMYK"), "JPEG"),
        saved(alpha, "PNG"),
        saved(alpha.convert("LA"), "PNG"),
        saved(photo.convert("1"), "PNG"),
        saved(photo.quantize(16), "PNG", transparency=3),
        saved(photo, "GIF", interlace=True, save_all=True, append_images=[photo.rotate(90)]),
        saved(photo.quantize(16), "GIF", interlace=False, transparency=3),
        saved(alpha, "WEBP", lossless=True),
        saved(photo.quantize(16), "BMP"),
        saved(photo, "TIFF", compression="tiff_lzw"),
        saved(photo, "JPEG2000"),
    ]
    for orientation in range(2, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(saved(photo, "JPEG" if orientation % 2 else "PNG", exif=exif))
    for file in files:
        image = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        for spec, mode in ("rgb8", "RGB"), ("rgba8", "RGBA"):
            yield file, {"spec": spec}, image.convert(mode)
        image = image.convert("RGB")
        centre = functional.center_crop(functional.resize(image, 64), 56)
        yield file, {"spec": "rgb8", "centre": True}, centre
        for bicubic in False, True:
            x, y, width, height = (int(n) for n in rng.integers([0, 0, 20, 20], [30, 30, 110, 110]))
            crop = image.crop((x, y, x + width, y + height))
            resized = unclipped_bicubic(crop) if bicubic else crop.resize((56, 56), Image.BILINEAR)
            yield file, {"spec": "rgb8", "crop": [x, y, width, height], "bicubic": bicubic}, resized
    deep = rng.integers(0, 65536, (9, 9), np.uint16)
    yield saved(Image.fromarray(deep), "PNG"), {"spec": "l8"}, np.round(deep / 257).astype(np.uint8)


def images(folder):
    with wds.TarWriter(f"{folder}/images.tar") as sink:
        for number, (file, task, expected) in enumerate(image_cases()):
            sink.write({"__key__": str(number), "img": file, "json": task, "npy": np.asarray(expected)})
    torch.manual_seed(0)
    blank = Image.new("L", (500, 300))
    crops = [transforms.RandomResizedCrop.get_params(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(10_000)]
    np.save(f"{folder}/crops.npy", np.array(crops, np.int64))


{"exchange": exchange, "images": images}[sys.argv[1]](sys.argv[2])
