"""Masks, depth maps and other pixels that are data, compared with Pillow and tifffile."""

import io
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from support import run, saved, shard_of

import libwds as wds

RANDOM = np.random.default_rng(0)
PHOTO = np.asarray(Image.fromarray(RANDOM.integers(256, size=(6, 8, 3), dtype=np.uint8)).resize((160, 120)))
DEPTH = RANDOM.integers(65536, size=(30, 40), dtype=np.uint16)
CLASSES = RANDOM.choice(np.uint8([0, 7, 15, 255]), (60, 80))


def with_palette(indices):
    picture = Image.fromarray(indices)
    picture.putpalette(RANDOM.integers(256, size=768, dtype=np.uint8).tobytes())
    return picture


def test_stored_keeps_types_channels_and_palette_indices():
    for data, expected in [
        (saved(DEPTH), DEPTH),
        (saved(with_palette(CLASSES), transparency=0), CLASSES),
        (saved(with_palette(CLASSES % 4), bits=2), CLASSES % 4),
        (saved(with_palette(CLASSES), "GIF", optimize=False), CLASSES),
        (saved(with_palette(CLASSES), "TIFF", compression="tiff_lzw"), CLASSES),
        (saved(CLASSES > 7, "TIFF", compression="group4"), np.uint8(CLASSES > 7)),
        (saved(PHOTO[..., :2]), PHOTO[..., :2]),
        (wds.encode("png", np.dstack([DEPTH] * 4)), np.dstack([DEPTH] * 4)),
    ]:
        np.testing.assert_array_equal(wds.image.decode(data, "stored"), expected, strict=True)
        assert wds.image.dimensions(data) == expected.shape[:2]
    assert np.array_equal(Image.open(io.BytesIO(wds.encode("png", DEPTH))), DEPTH)


@pytest.mark.parametrize("dtype", ["u1", ">u2", "i2", "f4", "f8"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 7}, {"tile": (16, 32), "compression": "zlib"}, {"bigtiff": True}])
@pytest.mark.parametrize("planes", ["contig", "separate"])
def test_a_tiff_may_have_any_bands_in_any_layout(dtype, layout, planes, capfd):
    bands = RANDOM.uniform(0, 250, (30, 40, 13)).astype(dtype)
    file = io.BytesIO()
    stored = bands if planes == "contig" else bands.transpose(2, 0, 1)
    tifffile.imwrite(file, stored, planarconfig=planes, photometric="minisblack", **layout)
    ours = wds.image.decode(file.getvalue(), "stored")
    assert np.array_equal(ours, bands) and ours.dtype.name == bands.dtype.name
    assert wds.image.dimensions(file.getvalue()) == (30, 40)
    with pytest.raises(wds.DataError, match="truncated"):
        wds.image.decode(file.getvalue()[:-50], "stored")
    assert capfd.readouterr() == ("", "")


def test_a_tiff_is_a_photo_too_and_no_page_of_one_is_dropped():
    assert np.array_equal(wds.image.decode(saved(PHOTO, "TIFF")), PHOTO)
    assert np.array_equal(np.round(wds.image.decode(saved(DEPTH, "TIFF"), "l") * 65535), DEPTH)
    assert np.array_equal(wds.image.decode(saved(DEPTH, "TIFF"), "l8"), np.round(DEPTH / 257))
    tifffile.imwrite(pages := io.BytesIO(), np.ones((13, 7, 9), np.uint16))
    with pytest.raises(wds.DataError, match="several pages"):
        wds.image.decode(pages.getvalue(), "stored")


def test_float_specs_keep_all_16_bits_also_in_a_crop():
    assert np.array_equal(np.round(wds.image.decode(saved(DEPTH), "l") * 65535), DEPTH)
    assert np.array_equal(np.round(wds.image.decode(saved(DEPTH), "torchrgb")[2] * 65535), DEPTH)
    ours = wds.image.decode_resized(saved(DEPTH), (4, 2, 30, 20), 13, 9, format="l")
    theirs = Image.fromarray(np.float32(DEPTH[2:22, 4:34])).resize((13, 9), Image.Resampling.BILINEAR)
    assert np.abs(ours * 65535 - theirs).max() < 10


def test_one_crop_applies_to_a_photo_its_mask_and_its_depth(tmp_path):
    sample = {
        "seg.png": saved(with_palette(CLASSES)),
        "photo.png": saved(PHOTO),
        "depth.png": saved(DEPTH),
        "big.png": saved(PHOTO.repeat(2, 0).repeat(2, 1)),
    }
    crop = wds.image.random_resized_crop(
        "photo.png", (32, 48), masks=["seg.png", "depth.png"], photos="big.png", box=True
    )
    (batch,) = run(wds.dataset(shard_of(tmp_path, *[sample] * 20)).decode(crop, "rgb8").batched(20))
    assert set(batch["photo.png.box"][:, 6]) == {0, 1} and np.all(batch["photo.png.box"][:, 4:6] == [160, 120])
    for row, (x, y, width, height, _, _, mirrored) in enumerate(batch["photo.png.box"].astype(int)):
        flip = -1 if mirrored else 1
        photo = Image.fromarray(PHOTO[y : y + height, x : x + width]).resize((48, 32), Image.Resampling.BILINEAR)
        assert np.abs(batch["photo.png"][row][:, ::flip] - np.asarray(photo, int)).max() <= 1
        assert np.abs(batch["big.png"][row][:, ::flip] - np.asarray(photo, int)).mean() < 2
        for field, whole, shrink in [("seg.png", CLASSES, 2), ("depth.png", DEPTH, 4)]:
            rows = ((y + (np.arange(32) + 0.5) * height / 32) / shrink).astype(int)
            columns = ((x + (np.arange(48) + 0.5) * width / 48) / shrink).astype(int)
            np.testing.assert_array_equal(batch[field][row][:, ::flip], whole[np.ix_(rows, columns)], strict=True)
    with pytest.raises(wds.DataError, match="one of them is turned"):
        wds.decode(sample | {"seg.png": saved(CLASSES.T)}, crop)
    with pytest.raises(wds.DataError, match=r"no undecoded field 'seg\.png'"):
        wds.decode({"photo.png": sample["photo.png"]}, crop)


def test_aspect_ratio_buckets_decode_straight_to_their_size(tmp_path):
    pictures = [PHOTO, PHOTO[:, :60], PHOTO[:50], PHOTO[:, :70]]
    samples = wds.dataset(shard_of(tmp_path, *({"png": saved(picture)} for picture in pictures)))
    to_buckets = wds.image.resize_to_bucket("png", [(16, 32), (32, 16)])
    wide, tall = sorted(
        run(samples.decode(to_buckets).bucketed(wds.by_shape("png"), 2)), key=lambda batch: batch["__key__"]
    )
    assert (wide["png"].shape, tall["png"].shape) == ((2, 16, 32, 3), (2, 32, 16, 3))
    expected = ImageOps.fit(Image.fromarray(PHOTO), (32, 16), Image.Resampling.BILINEAR)
    assert np.abs(wide["png"][0] - np.asarray(expected, int)).max() <= 1
    assert wds.decode({"png": saved(PHOTO)}, wds.image.resize_center_crop("png", 20, (40, 20)))["png"].shape == (
        40,
        20,
        3,
    )


def test_avif_loads_with_its_alpha_its_depth_and_its_turns(tmp_path):
    def avif(picture, *flags):
        (tmp_path / "a.png").write_bytes(saved(picture))
        subprocess.run(
            ["avifenc", "-s", "10", *flags, "a.png", "a.avif"], cwd=tmp_path, check=True, capture_output=True
        )
        return (tmp_path / "a.avif").read_bytes()

    picture = np.dstack([PHOTO, PHOTO[..., 0]])[:24, :32]
    assert np.array_equal(wds.image.decode(avif(picture, "--lossless"), "rgba8"), picture)
    deep = avif(picture[..., :3], "--depth", "10", "--min", "0", "--max", "0")
    assert wds.image.decode(deep, "stored") / 1023 == pytest.approx(picture[..., :3] / 255, abs=0.01)
    assert wds.image.decode(deep, "rgb") == pytest.approx(picture[..., :3] / 255, abs=0.01)
    with pytest.raises(wds.DataError, match="truncated"):
        wds.image.decode(deep[:-20])
    for turns in range(4):
        for axis in (None, 0, 1):
            data = avif(picture, "--lossless", "--irot", str(turns), *([] if axis is None else ["--imir", str(axis)]))
            expected = np.flip(np.rot90(picture, turns), () if axis is None else axis)
            assert np.array_equal(wds.image.decode(data, wds.image.rgba8.upright()), expected)
            assert wds.image.dimensions(data, upright=True) == expected.shape[:2]


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}, {"subsampling": 0}])
def test_a_jpeg_loads_if_it_has_all_its_blocks_and_otherwise_fails_whatever_the_crop(options):
    data = saved(PHOTO, "JPEG", **options)
    corners = [(0, 0, 8, 8), (100, 50, 30, 30), (0, 0, 160, 120)]
    for corner in corners:
        assert np.array_equal(
            wds.image.decode_resized(data[:-2], corner, 8, 8), wds.image.decode_resized(data, corner, 8, 8)
        )
    last_scan = data.rindex(b"\xff\xda")
    for cut in [
        data[:last_scan],
        data[:-12],
        data[:-12] + b"\xff\xd9",
        data[: (last_scan + len(data)) // 2] + b"\xff\xd9",
    ]:
        for corner in corners:
            with pytest.raises(wds.DataError, match=r"truncated|damaged"):
                wds.image.decode_resized(cut, corner, 8, 8)
