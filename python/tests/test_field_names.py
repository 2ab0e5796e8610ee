"""A field's name need not say exactly how its extension is spelled, nor what format its content has."""

import io
import os
import tarfile

import pytest
from PIL import Image
from support import keys, run, run_python, shard_of

import libwds as wds
import libwds.compat


def picture(kind):
    Image.new("RGB", (16, 16)).save(file := io.BytesIO(), kind)
    return file.getvalue()


@pytest.fixture
def imagenet(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        for name, data in {"0.JPEG": picture("jpeg"), "0.right.JPEG": picture("jpeg"), "0.cls": b"7"}.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return tmp_path / "a.tar"


@pytest.mark.parametrize("name", ["jpg;png", "jpg", "JPEG"])
def test_jpg_also_names_jpeg(imagenet, name):
    samples = wds.dataset(imagenet)
    crop = wds.image.random_resized_crop(name, 8)
    first = name.split(";")[0].lower()
    assert run(samples.fields(name, "cls").decode(crop))[0][first].shape == (8, 8, 3)
    assert run(samples.decode(crop, "rgb8").to_tuple(name, "cls").batched(1))[0][0].shape == (1, 8, 8, 3)
    assert run(samples.decode(wds.decoder(name, len)))[0]["jpeg"] == len(picture("jpeg"))
    assert run(samples.map_dict(**{name: len}))[0]["jpeg"] == len(picture("jpeg"))
    (renamed,) = run(samples.rename(image=name))
    assert renamed["image"] == picture("jpeg") and "jpeg" not in renamed
    assert "jpeg" in run(wds.shard_list(imagenet).read_samples(fields=[name]))[0]
    pair = wds.image.random_resized_crop(name, 8, photos=["right.jpg"])
    assert run(samples.decode(pair))[0]["right.jpeg"].shape == (8, 8, 3)
    (decoded,) = libwds.compat.WebDataset(str(imagenet), shardshuffle=False).decode(crop)
    assert decoded["jpeg"].shape == (8, 8, 3)


def test_spellings_that_the_user_or_the_sample_tells_apart_stay_apart(tmp_path):
    own = wds.decoder("jpg", lambda data: "first"), wds.decoder("jpeg", lambda data: "second")
    assert wds.decode({"jpeg": b"1"}, *own)["jpeg"] == "second"
    assert wds.decode({"jpg": b"1", "jpeg": b"2"}, own[0])["jpeg"] == b"2"
    with pytest.raises(wds.DataError, match="'jpeg' is missing"):
        run(wds.dataset(shard_of(tmp_path, {"jpg": b"1"})).fields("jpg", "jpeg"))


def test_a_format_that_this_build_lacks_is_a_bad_sample(tmp_path):
    samples = wds.dataset(shard_of(tmp_path, {"jpg": picture("ppm")}, {"jpg": picture("jpeg")}))
    for decoder in ("rgb8", wds.image.random_resized_crop("jpg", 8)):
        loader = wds.Loader(samples.decode(decoder), on_error="skip")
        assert keys(loader) == [1] and loader.skipped().samples == 1


def test_without_ffmpeg_a_stray_sound_is_a_bad_sample_but_a_video_pipeline_stops(tmp_path):
    (tmp_path / "lib").mkdir()
    for version in range(50, 70):  # These empty files hide the real libraries.
        for name in ("avutil", "avcodec", "avformat"):
            (tmp_path / f"lib/lib{name}.so.{version}").touch()
    shard = shard_of(tmp_path, {"mp4": bytes(99)}, {"m4a": bytes(99)}, {"txt": "good"})
    program = """
        import logging
        logging.disable()
        def skip(fault):
            print("libavutil" in fault.message)
            return "skip"
        print(len(list(wds.Loader(wds.dataset(sys.argv[1]).decode(wds.audio.decoder()), error_handler=skip))))
        try:
            list(wds.Loader(wds.dataset(sys.argv[1]).decode(wds.video.decoder()), error_handler=skip))
        except wds.UsageError as error:
            print("libavutil" in str(error))
    """
    printed = run_python(program, shard, env=os.environ | {"WDS_LIBRARY_PREFIX": str(tmp_path)})
    assert printed.split() == ["True", "2", "True"]
