import gc
import io
import tarfile

import numpy as np
import pytest
import torch
from PIL import Image
from support import ls, plain, run, run_python

import libwds as wds
import libwds.torch


def test_values_come_back_as_they_were_written(tmp_path):
    sample = {
        "txt": "grüß",
        "cls": -3,
        "json": {"a": [1, 2.5, None, True], "big": 2**64 - 1},
        "flag.json": True,
        "text.json": "a",
        "mp": {"raw": b"\0"},
        "npy": np.arange(6, dtype=">i2").reshape(2, 3).T,
        "empty.npy": np.zeros((0, 2), np.float16),
        "npz": {"a": np.array([True]), "b": torch.ones(1)},
        "ten": [np.ones(2), np.zeros(1, np.uint8)],
        "bin": b"\xff",
        "txt.gz": "packed",
    }
    with wds.TarWriter(tmp_path / "a.tar") as writer:
        writer.write({"__key__": "k"} | sample)
    (read,) = run(wds.dataset(tmp_path).decode())
    assert plain({name: read[name] for name in sample}) == plain(sample)
    assert (read["npy"].dtype, read["empty.npy"].shape, read["flag.json"] is True) == (np.int16, (0, 2), True)


def test_names_that_are_not_utf8_survive(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w", format=tarfile.GNU_FORMAT) as tar:
        tar.addfile(tarfile.TarInfo("caf\udce9.txt"), io.BytesIO())
    assert run(wds.dataset(tmp_path).map(dict).batched(1))[0]["__key__"] == ["caf\udce9"]


def test_what_functions_return_is_stacked_where_it_can_be(shards):
    def features(sample):
        n = int(sample["__key__"])
        turned = torch.full((2, 3), n).T
        return {"tensor": turned, "int": np.int64(n) if n else 0, "half": np.float16(n), "flag": n > 0, "set": {n}}

    batch = run(wds.dataset(shards).map(features).batched(2))[0]
    assert {name: batch[name].dtype for name in ("tensor", "int", "half", "flag")} == {
        "tensor": np.int64,
        "int": np.int64,
        "half": np.float16,
        "flag": np.bool_,
    }
    assert plain([batch["__key__"], batch["tensor"][1], batch["flag"], batch["set"]]) == [
        ["0", "1"],
        [[1, 1]] * 3,
        [False, True],
        [{0}, {1}],
    ]


def test_the_next_function_gets_the_very_object(shards):
    token = torch.zeros(1)
    pipeline = wds.dataset(shards).map(lambda s: {"x": token}).shuffle(5).map(lambda s: s["x"] is token)
    assert set(run(pipeline)) == {True}


def test_a_json_field_of_mixed_types_stays_a_list_after_a_function(tmp_path):
    with wds.TarWriter(tmp_path / "a.tar") as writer:
        for key, value in enumerate([1, "two", {"three": 3}]):
            writer.write({"__key__": str(key), "json": value})
    assert run(wds.dataset(tmp_path).decode().map(dict).batched(3))[0]["json"] == [1, "two", {"three": 3}]


def test_a_function_on_batches_may_drop_rows_with_their_keys_and_mask(shards):
    batches = wds.dataset(shards).fields("cls", "txt").decode().batched(50)
    firsts = batches.map(lambda batch: {name: column[:1] for name, column in batch.items()}).unbatched()
    assert [(s["__key__"], s["cls"], s["txt"]) for s in run(firsts)] == [(str(n), n, f"text {n}") for n in (0, 50, 100)]
    with pytest.raises(wds.UsageError, match="must change both"):
        run(batches.map(lambda batch: batch | {"__key__": ["a"]}))


@pytest.mark.parametrize("format", ["jpeg", "png", "gif", "webp"])
def test_pictures_decode_as_in_pillow(photos, format):
    file = io.BytesIO()
    Image.open(io.BytesIO(wds.IndexedDataset(photos)[0]["jpg"])).save(file, format)
    assert np.array_equal(wds.image.decode(file.getvalue()), Image.open(file).convert("RGB"))
    with pytest.raises(wds.DataError):
        wds.image.decode(file.getvalue()[:-100])


@pytest.mark.parametrize(
    ("field", "mode"), [("png", "L"), ("png", "RGB"), ("png", "RGBA"), ("webp", "RGB"), ("webp", "RGBA")]
)
def test_lossless_formats_are_written_as_pillow_reads_them(field, mode):
    pixels = np.random.default_rng(0).integers(1, 256, (5, 7, len(mode)), np.uint8).squeeze()
    for value in pixels, pixels / 255, Image.fromarray(pixels):
        file = wds.encode(field, value)
        assert np.array_equal(Image.open(io.BytesIO(file)), pixels)
        assert np.array_equal(wds.image.decode(file, mode.lower() + "8"), pixels)


@pytest.mark.parametrize("field", ["png", "jpg", "webp"])
@pytest.mark.parametrize("mode", ["P", "CMYK", "YCbCr", "RGBA"])
def test_a_pil_image_of_any_mode_keeps_its_colours(field, mode):
    red = Image.new("RGB", (8, 8), (255, 0, 0)).convert(mode)
    assert np.allclose(wds.image.decode(wds.encode(field, red))[0, 0], [255, 0, 0], atol=3)


def test_writers_take_lists_for_arrays_and_arrays_for_numbers():
    sample = {"npy": [1, 2], "cls": torch.tensor(3), "json": {"box": np.arange(2)}}
    read = wds.decode({field: wds.encode(field, value) for field, value in sample.items()})
    assert plain({field: read[field] for field in sample}) == plain(sample)
    with pytest.raises(wds.UsageError, match="not an integer; convert it"):
        wds.encode("cls", "cat")


def test_a_format_that_needs_opencv_names_the_way_on():
    file = io.BytesIO()
    Image.new("RGB", (2, 2)).save(file, "ppm")
    with pytest.raises(wds.DataError, match="PNM image; give the field a decoder of your own"):
        wds.image.decode(file.getvalue())
    own = wds.decoder("ppm", lambda data: np.asarray(Image.open(io.BytesIO(data))))
    assert wds.decode({"ppm": file.getvalue()}, own, "rgb8")["ppm"].shape == (2, 2, 3)


def test_pixels_are_those_of_the_command(photos):
    listed = [row["fields"]["jpg"]["mean"] for row in ls(photos, "--decode", "rgb8")]
    assert np.allclose(
        [s["jpg"].mean((0, 1)) for s in run(wds.dataset(photos).decode(wds.image.rgb8))], listed, atol=0.01
    )


def test_crops_take_their_options(photos):
    def first(decoder, **options):
        return run(wds.dataset(photos).decode(decoder).batched(4), **options)[0]["jpg"]

    crop = wds.image.random_resized_crop("jpg", 16)
    assert np.array_equal(first(crop, threads=1), first(crop, threads=3))
    assert not np.array_equal(first(crop), first(crop, seed=1))
    centre = first(wds.image.resize_center_crop("jpg", 30, 30, dct_scaling=False))
    data = wds.IndexedDataset(photos)[0]["jpg"]
    assert np.abs(centre[0].astype(int) - wds.image.decode_resized(data, (10, 0, 60, 60), 30, 30)).mean() < 1
    options = {"format": "torchrgb", "normalize": wds.image.imagenet, "dct_scaling": False}
    expected = (centre / 255 - wds.image.imagenet.mean) / wds.image.imagenet.deviation
    assert np.allclose(
        first(wds.image.resize_center_crop("jpg", 30, 30, **options)), expected.transpose(0, 3, 1, 2), atol=1e-5
    )


def test_sound_and_tensors_decode(tmp_path):
    sound = {"waveform": np.linspace(-1, 1, 50, dtype=np.float32)[None], "rate": 8000}

    def saved(tensor):
        file = io.BytesIO()
        torch.save(tensor, file)
        return file.getvalue()

    with wds.TarWriter(tmp_path / "a.tar", encoders={"pth": saved}) as writer:
        writer.write({"__key__": "a", "wav": sound, "x.pth": torch.arange(3)})
        writer.write({"__key__": "b", "x.pth": print})
    loader = wds.Loader(wds.dataset(tmp_path).decode(wds.audio.decoder(), wds.torch.tensor_decoder()), on_error="skip")
    (read,) = loader
    assert plain([read["wav"], read["x.pth"]]) == [plain(sound), [0, 1, 2]] and loader.skipped().samples == 1


def test_arrays_outlive_their_loader_and_torch_shares_their_memory(photos):
    pipeline = wds.dataset(photos).decode(wds.image.resize_center_crop("jpg", 32, 32)).batched(4)
    kept, copies = zip(*((batch["jpg"], batch["jpg"].copy()) for batch in wds.Loader(pipeline)), strict=True)
    gc.collect()
    run(pipeline, seed=1)
    assert all(np.array_equal(array, copy) for array, copy in zip(kept, copies, strict=True))
    assert not kept[0].flags.owndata and torch.from_dlpack(kept[0]).data_ptr() == kept[0].ctypes.data


def test_jax_takes_batches_without_a_copy(photos):
    code = """
        import jax.dlpack
        crop = wds.image.resize_center_crop("jpg", 9, 9)
        for batch in wds.Loader(wds.dataset(sys.argv[1]).decode(crop).batched(7)):
            for array in batch["jpg"], batch["__mask__"]:
                assert jax.dlpack.from_dlpack(array, copy=False).unsafe_buffer_pointer() == array.ctypes.data
    """
    run_python(code, photos)
