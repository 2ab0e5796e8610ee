"""Turning photos of other formats into prepared JPEGs."""

import io
import json
import shlex
import subprocess

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import TOOL, run, saved, shard_of

import libwds as wds

PHOTO = Image.fromarray(np.random.default_rng(0).integers(60, 200, (3, 4, 3), np.uint8)).resize((120, 90))


def tool(*arguments):
    return subprocess.run([TOOL, *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize("kind", ["PNG", "WEBP", "TIFF", "GIF", "BMP"])
def test_a_converted_photo_keeps_its_colours_and_its_orientation(kind):
    exif = Image.Exif()
    exif[274] = 6
    data = saved(PHOTO, kind, exif=exif)
    assert wds.image.prepare_jpeg(data, restart_markers=True) == data
    jpeg = Image.open(io.BytesIO(wds.image.prepare_jpeg(data, convert=True)))
    assert (jpeg.format, jpeg.size) == ("JPEG", (120, 90))
    upright = wds.image.decode(data, wds.image.rgb8.upright())
    assert np.abs(np.asarray(ImageOps.exif_transpose(jpeg), int) - upright).mean() < 4
    grey = Image.open(io.BytesIO(wds.image.prepare_jpeg(saved(PHOTO.convert("L"), kind), convert=True, max_side=40)))
    assert (grey.mode, grey.size) == ("RGB" if kind == "WEBP" else "L", (40, 30))  # A lossy WebP is not quite grey.


def test_the_advice_of_bench_converts_the_photos_and_leaves_the_masks(tmp_path):
    mask = saved(PHOTO.convert("1"))
    photos = [
        {"png": saved(PHOTO)},
        {"webp": saved(PHOTO, "WEBP")},
        {"jpg": saved(PHOTO)},
        {"jpeg": saved(PHOTO, "JPEG")},
    ]
    shard = shard_of(tmp_path, *(photo | {"mask.png": mask} for photo in photos))

    def advice(spec):
        return json.loads(tool("bench", spec, "--job=train", "--json").stdout)["preparation"]

    flags = shlex.split(advice(shard).partition("wds reshard")[2])
    assert tool("reshard", shard, tmp_path / "new/%d.tar", *flags).returncode == 0
    samples = run(wds.dataset(tmp_path / "new"))
    assert [[name for name in sample if not name.startswith("__")] for sample in samples] == [["jpg", "mask.png"]] * 4
    for sample in samples:
        assert sample["mask.png"] == mask and b"\xff\xdd" in sample["jpg"]
        assert np.abs(np.asarray(Image.open(io.BytesIO(sample["jpg"])), int) - PHOTO).mean() < 2
    assert advice(tmp_path / "new") == ""


def test_pack_converts_and_shrinks_and_refuses_what_it_cannot_convert(tmp_path):
    (tmp_path / "in").mkdir()
    PHOTO.save(tmp_path / "in/a.png")
    PHOTO.save(tmp_path / "in/b.BMP")

    def pack(*flags):
        return tool("pack", tmp_path / "in", tmp_path / "out/%d.tar", "--overwrite", "--to-jpeg", "PNG;bmp", *flags)

    printed = pack("--max-side", 60).stdout
    assert '"jpg"' in printed and "png" not in printed
    for sample in run(wds.dataset(tmp_path / "out").decode("rgb8")):
        assert sample["jpg"].shape == (45, 60, 3) and sample["original_size.json"] == {
            "jpg": {"width": 120, "height": 90}
        }
    assert not json.loads(next((tmp_path / "out").glob("*index.json")).read_text()).get("wds_optional_fields")
    assert "no sample has the field 'tif'" in pack("--to-jpeg", "tif").stderr
    assert "no sample has the field 'wepb'" in pack("--to-jpeg", "png;wepb").stderr
    (tmp_path / "in/c.png").write_bytes(b"<html>")
    assert "key 'c', field 'png': not an image" in pack().stderr
    assert pack("--on-error", "skip").returncode == 0
    both = shard_of(tmp_path, {"png": saved(PHOTO), "jpg": saved(PHOTO, "JPEG")})
    assert "another of its fields" in tool("reshard", both, tmp_path / "new/%d.tar", "--to-jpeg", "png").stderr


def test_reshard_warns_of_what_a_jpeg_cannot_hold_and_of_what_it_leaves(tmp_path):
    clear, deep = np.zeros((9, 9, 4), np.uint8), np.full((9, 9), 200, np.uint16)
    shard = shard_of(tmp_path, *({"png": saved(picture)} for picture in (PHOTO.convert("RGBA"), clear, clear, deep)))
    warnings = tool("reshard", shard, tmp_path / "a/%d.tar", "--to-jpeg", "png").stderr
    assert "2 of the photos, such as key '1', field 'png', had transparent pixels" in warnings
    assert "1 of the photos, such as key '3', field 'png', had more than 8 bits" in warnings
    warnings = tool("reshard", shard, tmp_path / "b/%d.tar", "--max-side", 5, "--photo", "png").stderr
    assert "4 of the photos" in warnings and "--to-jpeg" in warnings
