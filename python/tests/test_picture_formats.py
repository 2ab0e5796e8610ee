"""Pictures as their usual encoders write them with many settings, compared with what Pillow reads."""

import io
import itertools
import struct
import subprocess
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from support import ffmpeg, saved

import libwds as wds

RANDOM = np.random.default_rng(0)


def photo(width, height, channels=3):
    """Smooth colours with some grain."""
    smooth = [
        Image.fromarray(RANDOM.integers(30, 220, (7, 9), np.uint8)).resize((width, height)) for _ in range(channels)
    ]
    grain = RANDOM.integers(-6, 7, (height, width, 1))
    return Image.fromarray(np.uint8(np.clip(np.dstack(smooth) + grain, 0, 255)))


PHOTO, CLEAR = photo(53, 37), photo(53, 37, 4)


def psnr(ours, theirs):
    return 10 * np.log10(255**2 / max(1e-9, np.mean((ours - np.asarray(theirs, float)) ** 2)))


def assert_as_in_pillow(data, levels=0):
    theirs = Image.open(io.BytesIO(data))
    for mode in "RGB", "RGBA":
        ours = wds.image.decode(data, mode.lower() + "8")
        assert np.abs(ours - np.asarray(theirs.convert(mode), int)).max() <= levels, (theirs.mode, mode)
    assert wds.image.dimensions(data) == ours.shape[:2]
    colours = theirs.convert("RGB")
    assert np.abs(wds.image.decode(data, "rgb") * 255 - colours).max() <= levels + 0.51
    crop = wds.image.decode_resized(data, (5, 3, 30, 20), 17, 11, dct_scaling=False)
    expected = colours.crop((5, 3, 35, 23)).resize((17, 11), Image.Resampling.BILINEAR)
    assert np.abs(crop - np.asarray(expected, int)).max() <= levels + 1


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "PA", "RGB", "RGBX", "RGBA", "CMYK", "YCbCr", "LAB", "I", "F"])
@pytest.mark.parametrize("compression", [None, "tiff_lzw", "packbits", "tiff_adobe_deflate"])
def test_a_tiff_of_any_of_pillows_modes(mode, compression):
    picture = (CLEAR if "A" in mode and mode != "LAB" else PHOTO).convert(mode)
    data = saved(picture, "TIFF", compression=compression)
    if mode == "YCbCr" and compression is None:  # Pillow cannot read this one back.
        assert np.abs(wds.image.decode(data) - np.asarray(picture.convert("RGB"), int)).max() <= 2
    elif mode == "LAB":  # Pillow interpolates in a coarse table.
        assert psnr(wds.image.decode(data), picture.convert("RGB")) > 45
    else:
        assert_as_in_pillow(data, {"CMYK": 1, "F": 1}.get(mode, 0))
    with pytest.raises(wds.DataError):
        wds.image.decode(data[: len(data) * 9 // 10])


@pytest.mark.parametrize(
    ("mode", "options"),
    [
        ("1", {"compression": "group4"}),
        ("1", {"compression": "group3", "tiffinfo": {262: 0}}),
        ("L", {"tiffinfo": {262: 0}}),
        ("L", {"compression": "jpeg"}),
        ("RGB", {"compression": "jpeg"}),
        ("YCbCr", {"compression": "jpeg"}),
        ("RGB", {"save_all": True, "append_images": [CLEAR]}),
        ("RGBA", {"big_tiff": True}),
    ],
)
def test_tiffs_of_scanners_and_cameras(mode, options):
    assert_as_in_pillow(saved(CLEAR.convert(mode), "TIFF", **options))


@pytest.mark.parametrize(
    ("bands", "options"),
    [
        (4, {"photometric": "rgb", "extrasamples": ["assocalpha"]}),
        (4, {"photometric": "rgb", "extrasamples": ["unassalpha"], "tile": (16, 16), "compression": "zlib"}),
        (4, {"photometric": "rgb", "extrasamples": ["unspecified"]}),
        (5, {"photometric": "rgb", "extrasamples": ["unassalpha", "unspecified"]}),
        (4, {"photometric": "separated", "byteorder": ">"}),
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_tiffs_of_tifffile(bands, options, dtype):
    pixels = np.asarray(photo(53, 37, 4)) // 2 + np.uint8([0, 0, 0, 128])
    pixels = pixels[..., np.arange(bands) % 4]
    tifffile.imwrite(plain := io.BytesIO(), pixels, planarconfig="contig", **options)
    assert_as_in_pillow(plain.getvalue(), 1)
    wide = pixels.astype(dtype) * (np.iinfo(dtype).max // 255)
    tifffile.imwrite(planes := io.BytesIO(), wide.transpose(2, 0, 1), planarconfig="separate", **options)
    assert psnr(wds.image.decode(planes.getvalue(), "rgba8"), wds.image.decode(plain.getvalue(), "rgba8")) > 60


def test_a_tiff_of_floats_is_white_at_1_unless_it_goes_far_beyond():
    for white, pixels in itertools.product([1, 255], [np.asarray(PHOTO), np.asarray(PHOTO.convert("L"))]):
        tifffile.imwrite(
            file := io.BytesIO(), np.float32(pixels / 255 * white), photometric="rgb" if pixels.ndim == 3 else None
        )
        assert np.array_equal(wds.image.decode(file.getvalue(), "rgb8" if pixels.ndim == 3 else "l8"), pixels)


@pytest.mark.parametrize(
    ("name", "formats"),
    [
        ("a.bmp", "bgra bgr24 rgb565le rgb555le rgb8 gray pal8 monob"),
        ("a.tiff", "rgb24 rgba pal8 gray ya8 monob monow yuv420p yuv422p yuv444p"),
        ("a.png", "rgb24 rgba rgb48be rgba64be pal8 gray ya8 monob"),
        ("a.gif", "rgb8 bgr4_byte gray pal8"),
        ("a.webp", "yuv420p yuva420p"),
    ],
)
def test_pictures_of_ffmpeg(tmp_path, name, formats):
    CLEAR.save(tmp_path / "in.png")
    for pixel_format in formats.split():
        flags = "-compression_algo lzw" if name == "a.tiff" else "-pred mixed" if name == "a.png" else ""
        data = ffmpeg(tmp_path / name, f"-i {tmp_path}/in.png -pix_fmt {pixel_format} {flags}")
        assert_as_in_pillow(data, 1 if "be" in pixel_format else 0)


@pytest.mark.parametrize(
    ("kind", "mode", "options"),
    [("BMP", mode, {}) for mode in ("1", "L", "P", "RGB", "RGBA")]
    + [("PNG", mode, {"compress_level": level}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA") for level in (0, 9)]
    + [
        ("PNG", "P", {"transparency": 3}),
        ("PNG", "L", {"transparency": 120}),
        ("PNG", "RGB", {"transparency": CLEAR.getpixel((0, 0))[:3], "optimize": True}),
        ("GIF", "P", {"transparency": 3, "interlace": True}),
        ("GIF", "L", {"comment": "a" * 300}),
        ("WEBP", "RGB", {"quality": 30}),
        ("WEBP", "RGBA", {"alpha_quality": 50}),
        ("WEBP", "RGBA", {"lossless": True, "exact": True}),
    ],
)
def test_still_pictures_and_the_first_frames_of_animations(kind, mode, options):
    picture = CLEAR.convert(mode) if mode != "P" else PHOTO.quantize(100)
    data = saved(picture, kind, **options)
    assert_as_in_pillow(data)
    for size in range(0, len(data) - 30, 53):
        with pytest.raises(wds.DataError):
            wds.image.decode_resized(data[:size], (0, 0, 4, 4), 2, 2)
    if kind != "BMP":
        assert_as_in_pillow(saved(picture, kind, save_all=True, append_images=[picture.rotate(180)], **options))


def bmp(header, palette, pixels):
    start = 14 + len(header) + len(palette)
    return b"BM" + struct.pack("<I4xI", start + len(pixels), start) + header + palette + pixels


def test_bmps_that_no_encoder_here_writes():
    def windows(bits, compression=0, height=24, masks=b""):
        return struct.pack("<IiiHHI20x", 40 + len(masks), 40, height, 1, bits, compression) + masks

    noise = RANDOM.bytes(40 * 24 * 4)
    eight = b"\x14\x05" + b"\0\x13" + noise[:19] + b"\0" + b"\x01\x07" + b"\0\0"
    four = b"\x14\x5a" + b"\0\x0c" + noise[:6] + b"\x08\x71" + b"\0\0"
    for data in [
        bmp(struct.pack("<IHHHH", 12, 40, 24, 1, 8), noise[:768], noise),
        bmp(windows(4), noise[:64], noise),
        bmp(windows(24, height=-24), b"", noise),
        bmp(windows(32, 3, masks=struct.pack("<4I", 0xFF, 0xFF00, 0xFF0000, 0xFF000000)), b"", noise),
        bmp(windows(8, 1), noise[:1024], eight * 24 + b"\0\1"),
        bmp(windows(4, 2), noise[:64], four * 24 + b"\0\1"),
    ]:
        assert_as_in_pillow(data)
    indices = PHOTO.quantize(100)
    assert np.array_equal(wds.image.decode(saved(indices, "BMP"), "stored"), indices)
    with pytest.raises(wds.DataError, match="truncated"):
        wds.image.decode(bmp(windows(8, 1), noise[:1024], eight * 23))


def test_gifs_without_a_palette_with_stray_bytes_or_with_a_frame_beyond_the_screen():
    data = saved(PHOTO.quantize(256), "GIF")
    header, palette, rest = data[:13], data[13 : 13 + 768], data[13 + 768 :]
    assert_as_in_pillow(header[:10] + b"\0\0\0" + rest)
    assert_as_in_pillow(header + palette + b"\0\0" + rest)
    assert_as_in_pillow(header[:6] + struct.pack("<HH", 9, 50) + header[10:] + palette + rest)


def chunk(name, data):
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


@pytest.mark.parametrize("orientation", range(1, 9))
def test_upright_finds_the_orientation_wherever_pillow_does(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    xmp = f'<x:xmpmeta><rdf:Description tiff:Orientation="{orientation}"/></x:xmpmeta>'
    profile, packet = PngImagePlugin.PngInfo(), PngImagePlugin.PngInfo()
    profile.add_text("Raw profile type exif", f"\nexif\n{len(exif.tobytes())}\n{exif.tobytes().hex()}\n", zip=True)
    packet.add_itxt("XML:com.adobe.xmp", xmp)
    png = saved(PHOTO)
    for data in [
        *(saved(PHOTO, kind, exif=exif) for kind in ("JPEG", "PNG", "WEBP")),
        *(saved(PHOTO, kind, xmp=xmp.encode()) for kind in ("JPEG", "WEBP")),
        *(saved(PHOTO, pnginfo=texts) for texts in (profile, packet)),
        *(saved(PHOTO.convert(mode), "TIFF", exif=exif, compression="tiff_lzw") for mode in ("RGB", "1", "YCbCr")),
        saved(PHOTO, "WEBP", exif=exif, save_all=True, append_images=[PHOTO.rotate(180)]),
        png[:-12] + chunk(b"eXIf", exif.tobytes()[6:]) + png[-12:],
    ]:
        expected = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))).convert("RGB"))
        height, width = wds.image.dimensions(data, upright=True)
        assert (height, width) == expected.shape[:2] == ((53, 37) if orientation > 4 else (37, 53))
        assert wds.image.dimensions(data) == wds.image.decode(data).shape[:2] == (37, 53)
        assert psnr(wds.image.decode(data, wds.image.rgb8.upright()), expected) > 50
        crop = wds.image.decode_resized(data, (0, 0, width, height), width, height, format=wds.image.rgb8.upright())
        assert psnr(crop, expected) > 45


@pytest.mark.parametrize(
    ("start", "name"),
    [
        (b"\xff\x0a\xfa\x1f", "JPEG XL"),
        (b"\0\0\0\x0cJXL \r\n\x87\n", "JPEG XL"),
        (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic", "HEIC"),
        (b"\0\0\0\x18ftypmif1\0\0\0\0mif1heix", "HEIC"),
    ],
)
def test_a_format_without_a_decoder_is_named(start, name):
    for read in wds.image.decode, wds.image.dimensions, lambda data: wds.image.prepare_jpeg(data, convert=True):
        with pytest.raises(wds.DataError, match=f"format {name}, .*convert it"):
            read(start + bytes(100))


def assert_crops_as_in_pillow(data, size, least, count=6):
    theirs = Image.open(io.BytesIO(data)).convert("RGB")
    crop = wds.image.random_resized_crop("jpg", size, flip=0, box=True)
    for seed in range(count):
        ours = wds.decode({"jpg": data}, crop, seed=seed)
        x, y, width, height = ours["jpg.box"][:4]
        expected = theirs.crop((x, y, x + width, y + height)).resize((size, size), Image.Resampling.BILINEAR)
        assert psnr(ours["jpg"], expected) > least, seed


@pytest.mark.parametrize("flags", [[], ["-progressive"]])
def test_every_sampling_of_a_large_jpeg(flags):
    pixels = saved(photo(1001, 803), "PPM")
    lumas = [f"{across}x{down}" for across, down in itertools.product(range(1, 5), repeat=2) if across * down <= 8]
    for sampling in [*lumas, "2x2,2x1,1x2", "2x2,2x2,1x1", "1x1,2x2,2x2", "4x1,2x1,1x1", "1x2,1x2,1x2"]:
        command = ["cjpeg", "-quality", "90", "-sample", sampling, *flags]
        data = subprocess.run(command, input=pixels, check=True, capture_output=True).stdout
        for size in 24, 100:
            assert_crops_as_in_pillow(data, size, 40, count=3)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("WEBP", {"quality": 80}), ("WEBP", {"lossless": True}), ("PNG", {}), ("JPEG", {"progressive": True})],
)
def test_a_crop_that_stops_at_its_last_row_has_the_pixels_of_the_whole(kind, options):
    for picture in photo(301, 203), photo(16, 130), photo(129, 67, 4 if kind != "JPEG" else 3):
        assert_crops_as_in_pillow(saved(picture, kind, **options), 32, 45, count=20)


def test_fine_stripes_in_strong_colours_stay_faithful_in_a_webp():
    stripes = np.uint8([[255, 0, 0], [255, 255, 255], [0, 0, 255]])[np.tile(np.arange(200) // 2 % 3, (150, 1))]
    assert_crops_as_in_pillow(saved(stripes, "WEBP"), 32, 40)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
def test_a_flat_colour_stays_the_same_at_any_ratio(interpolation):
    colours = [(255, 255, 255, 255), (1, 128, 254, 255), (200, 100, 50, 3)]
    for colour, shape in itertools.product(colours, [(16000, 9), (9, 16000)]):
        picture = Image.new("RGBA", shape, colour)
        files = [(saved(picture), "rgba8", 0), (saved(picture.convert("RGB")), "l8", 0)]
        files += [(saved(picture.convert("RGB"), kind), "rgb8", 1) for kind in ("JPEG", "WEBP")]
        wholes = {data: wds.image.decode(data, spec) for data, spec, _ in files}
        for (data, spec, levels), side in itertools.product(files, [1, 2, 7, 300, 1900, 2100, 4100]):
            size = [side if own > 9 else 4 for own in shape]
            ours = wds.image.decode_resized(data, (0, 0, *shape), *size, format=spec, interpolation=interpolation)
            whole = wholes[data].astype(int)  # A lossy file is not quite flat.
            assert np.all(ours >= whole.min((0, 1)) - levels) and np.all(ours <= whole.max((0, 1)) + levels)


def test_a_large_reduction_of_noise_is_pillows():
    noise = Image.fromarray(RANDOM.integers(256, size=(900, 1200), dtype=np.uint8))
    for data, side in itertools.product([saved(noise), saved(noise, "JPEG")], [3, 40]):
        expected = Image.open(io.BytesIO(data)).resize((side, side), Image.Resampling.BICUBIC)
        ours = wds.image.decode_resized(data, (0, 0, 1200, 900), side, side, format="l8", interpolation="bicubic")
        assert np.abs(ours - np.asarray(expected, int)).max() <= 1


@pytest.mark.parametrize("size", [20, 100])
def test_colours_count_by_their_alpha(size):
    pixels = np.array(photo(64, 64, 4))
    pixels[:, 30:] = [0, 255, 0, 0]
    theirs = np.asarray(Image.fromarray(pixels).resize((size, size), Image.Resampling.BILINEAR), float)
    for data in (
        saved(pixels),
        saved(pixels, "WEBP", lossless=True, exact=True),
        wds.encode("png", pixels * np.uint16(257)),
    ):
        for spec, scale in ("rgba8", 1), ("rgba", 255):
            ours = wds.image.decode_resized(data, (0, 0, 64, 64), size, size, format=spec) * float(scale)
            # Pillow rounds the weighted colours, so its faint ones are coarse.
            assert np.abs((ours - theirs) * theirs[..., 3:] / 255).max() < 2.5
            assert ours[..., 1][ours[..., 3] > 0].max() <= pixels[:, :30, 1].max() + 0.5
