"""Native augmentation, mixup and multi-crop, compared with torchvision."""

import collections
import io
import math
import pickle

import numpy as np
import pytest
import scipy.stats
import torch
from PIL import Image
from support import ffmpeg, keys, run
from torchvision.transforms import InterpolationMode, v2
from torchvision.transforms.v2 import functional as F

import libwds as wds
from libwds import augment

RANDOM = np.random.default_rng(0)
SMOOTH = np.asarray(Image.fromarray(RANDOM.integers(20, 230, (7, 9, 3), dtype=np.uint8)).resize((101, 67)))
NOISE = RANDOM.integers(256, size=(45, 37, 3), dtype=np.uint8)
PICTURES = [SMOOTH, NOISE, SMOOTH[..., 0]]
DRAWS = 4000


def through(function, picture):
    tensor = torch.tensor(np.atleast_3d(picture)).permute(2, 0, 1)
    return function(tensor).permute(1, 2, 0).numpy().reshape(picture.shape)


def gaps(ours, theirs):
    return np.abs(ours.astype(int) - theirs)


def file_of(picture, kind="JPEG", **options):
    file = io.BytesIO()
    Image.fromarray(picture).save(file, kind, **options)
    return file.getvalue()


def assert_same_distribution(ours, theirs):
    assert scipy.stats.ks_2samp(np.round(ours, 4), np.round(theirs, 4), method="asymp").pvalue > 1e-4


@pytest.mark.parametrize(
    ("kind", "amounts", "theirs", "tolerance"),
    [
        ("brightness", [0, 0.37, 1.8], F.adjust_brightness, 0),
        ("contrast", [0, 0.37, 1.8], F.adjust_contrast, 1),
        ("saturation", [0, 0.37, 1.8], F.adjust_saturation, 1),
        ("sharpness", [0, 0.37, 1.8], F.adjust_sharpness, 1),
        ("hue", [-0.5, -0.07, 0.31], F.adjust_hue, 1),
        ("grayscale", [1], lambda picture, _: F.rgb_to_grayscale(picture, len(picture)), 1),
        ("blur", [0.1, 0.8, 2, 30], lambda picture, sigma: F.gaussian_blur(picture, 23, float(sigma)), 1),
        ("solarize", [0, 100.5, 128, 255], F.solarize, 0),
        ("posterize", [0, 3, 8], F.posterize, 0),
        ("autocontrast", [1], lambda picture, _: F.autocontrast(picture), 1),
        ("equalize", [1], lambda picture, _: F.equalize(picture), 0),
    ],
)
def test_each_change_of_colour_agrees_with_torchvision(kind, amounts, theirs, tolerance):
    for picture in [*PICTURES, np.full((13, 14, 3), 77, np.uint8)]:
        for amount in amounts:
            expected = through(lambda tensor, amount=amount: theirs(tensor, amount), picture)
            assert gaps(augment.apply(picture, [augment.fixed(kind, amount)]), expected).max() <= tolerance


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("kind", "name", "amounts"),
    [
        ("shear_x", "ShearX", [-0.99, 0.09]),
        ("shear_y", "ShearY", [-0.27, 0.99]),
        ("translate_x", "TranslateX", [-13, 200]),
        ("translate_y", "TranslateY", [-1, 30]),
        ("rotate", "Rotate", [-9, 135]),
    ],
)
def test_each_warp_agrees_with_torchvision(kind, name, amounts, interpolation):
    fill = 0 if interpolation == "bilinear" else 99
    policy = v2.RandAugment(fill=fill or None)
    for picture in PICTURES:
        for amount in amounts:
            arguments = (name, amount, InterpolationMode(interpolation), policy._fill)
            theirs = through(lambda t, rest=arguments: policy._apply_image_or_video_transform(t, *rest), picture)
            ours = augment.apply(picture, [augment.fixed(kind, amount, interpolation=interpolation, fill=fill)])
            if interpolation == "bilinear":
                assert gaps(ours, theirs).max() <= 1
            else:  # A place halfway between two pixels may round to either.
                assert (ours != theirs).mean() < 0.02


def drawn(augmentation):
    return [augmentation.draw(200, 300, seed=seed) for seed in range(DRAWS)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (augment.rand_augment(magnitude=11), v2.RandAugment(magnitude=11)),
        (augment.trivial_augment(), v2.TrivialAugmentWide()),
    ],
)
def test_policies_draw_as_torchvisions_do(ours, theirs, monkeypatch):
    expected = collections.defaultdict(list)

    def record(picture, name, magnitude, **_):
        kind = name.lower().replace("color", "saturation")
        kind = f"{kind[:-1]}_{kind[-1]}" if name[-1] in "XY" else kind
        is_factor = kind in ("brightness", "saturation", "contrast", "sharpness")
        amount = 1 + magnitude if is_factor else 255 * magnitude if kind == "solarize" else magnitude
        expected[kind].append(math.trunc(amount) if kind.startswith("translate") else amount)
        return picture

    monkeypatch.setattr(theirs, "_apply_image_or_video_transform", record)
    torch.manual_seed(0)
    blank = torch.zeros(3, 200, 300, dtype=torch.uint8)
    for _ in range(DRAWS):
        theirs(blank)
    found = collections.defaultdict(list)
    for kind, amount, _ in sum(drawn(ours), []):
        found[kind].append(amount)
    assert set(found) == set(expected) - {"identity"}
    for kind, amounts in found.items():
        assert abs(len(amounts) - len(expected[kind])) < 4 * math.sqrt(2 * len(amounts))
        assert set(np.round(amounts, 2)) <= set(np.round(expected[kind], 2)) or len(set(amounts)) > 8
        assert_same_distribution(np.round(amounts, 2), np.round(expected[kind], 2))


def test_jitter_blur_and_erasing_draw_as_torchvisions_do():
    torch.manual_seed(0)

    def theirs(transform):
        return [transform.make_params([torch.empty(3, 200, 300)]) for _ in range(DRAWS)]

    amounts = {"brightness": 1.3, "contrast": 0.4, "saturation": 0.2, "hue": 0.1}
    found, expected = drawn(augment.color_jitter(**amounts)), theirs(v2.ColorJitter(**amounts))
    for number, kind in enumerate(amounts):
        places = [[operation.kind for operation in draw].index(kind) for draw in found]
        assert_same_distribution(places, [draw["fn_idx"].tolist().index(number) for draw in expected])
        factors = [draw[place].amount for draw, place in zip(found, places, strict=True)]
        assert_same_distribution(factors, [draw[f"{kind}_factor"] for draw in expected])

    sigmas = [draw[0].amount for draw in drawn(augment.gaussian_blur())]
    assert_same_distribution(sigmas, [draw["sigma"][0] for draw in theirs(v2.GaussianBlur(23))])

    found, expected = drawn(augment.random_erasing(probability=1)), theirs(v2.RandomErasing())
    for number, name in enumerate("jiwh"):
        assert_same_distribution([draw[0].area[number] for draw in found], [draw[name] for draw in expected])
    for sometimes in (augment.grayscale, augment.solarize, augment.gaussian_blur, augment.random_erasing):
        assert abs(np.mean([len(draw) for draw in drawn(sometimes(probability=0.2))]) - 0.2) < 0.025


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("format", ["rgb", "torchrgb"])
def test_a_crop_augments_then_normalises_then_erases(kind, format):
    def cropped(**options):
        crop = wds.image.random_resized_crop("jpg", (31, 45), photos="twin.jpg", **options)
        sample = wds.decode(dict.fromkeys(["jpg", "twin.jpg"], file_of(SMOOTH, kind)), crop, seed=3)
        assert np.array_equal(sample["jpg"], sample["twin.jpg"])
        return sample["jpg"].transpose(1, 2, 0) if options.get("format") == "torchrgb" else sample["jpg"]

    changes = [augment.fixed("rotate", 20), augment.fixed("hue", 0.2)]
    scaling = wds.image.imagenet
    expected = (augment.apply(cropped(), changes) / 255 - scaling.mean) / scaling.deviation
    expected[2:6, 40:] = 0
    changes.append(augment.fixed("erase", 0, area=(40, 2, 100, 4)))
    assert np.allclose(cropped(augment=changes, format=format, normalize=scaling), expected, atol=1e-5)
    assert not np.array_equal(cropped(augment=[augment.color_jitter(hue=0.5)]), cropped())

    noisy = cropped(augment=[augment.random_erasing(probability=1, scale=(0.4, 0.5), noise=True)], format=format)
    assert scipy.stats.kstest(noisy[np.abs(noisy - cropped() / 255) > 1e-5], "norm").pvalue > 1e-4


def test_all_frames_of_a_clip_get_the_same_operations(tmp_path):
    video = {"mp4": ffmpeg(tmp_path / "a.mp4", "-f lavfi -i color=red:s=48x32:d=1")}
    changes = [augment.color_jitter(hue=0.5)]
    crop = wds.video.random_resized_crop("mp4", wds.video.Clip(3), 16, augment=changes)
    clips = [wds.decode(video, crop, seed=seed)["mp4"] for seed in range(2)]
    assert (clips[0] == clips[0][0]).all() and (clips[0] != clips[1]).any()


def recipe(photos):
    changes = [augment.rand_augment(), augment.random_erasing(noise=True)]
    crop = wds.image.random_resized_crop("jpg", 24, format="torchrgb", augment=changes)
    return wds.dataset(photos, shuffle=10).repeat_each(3).decode(crop).batched(8).mixup("jpg", "cls", 10)


def test_a_whole_recipe_has_equal_steps_and_resumes_with_the_same_pixels(photos):
    seen = []
    for rank in range(2):
        loader = wds.Loader(pickle.loads(pickle.dumps(recipe(photos))), rank=rank, world_size=2, threads=3)
        batches, states = zip(*[(batch, loader.state_dict()) for batch in loader], strict=True)
        assert len(batches) == len(loader) == math.ceil(3 * 31 / 8)
        seen += keys(batches)
        resumed = wds.Loader(recipe(photos), rank=rank, world_size=2, threads=1)
        resumed.load_state_dict(states[3])
        for again, batch in zip(resumed, batches[4:], strict=True):
            assert np.array_equal(again["jpg"], batch["jpg"]) and np.array_equal(again["cls"], batch["cls"])
    assert sorted(seen) == sorted(3 * list(range(61)))
    copies = run(wds.dataset(photos).repeat_each(3).decode(wds.image.random_resized_crop("jpg", 8)))
    assert len({sample["jpg"].tobytes() for sample in copies}) > 180


@pytest.mark.parametrize("format", ["torchrgb", "rgb8", "l"])
@pytest.mark.parametrize("cuts", [0, 1])
def test_mixup_and_cutmix_agree_with_torchvision_and_leave_padding_out(photos, format, cuts):
    plain = wds.dataset(photos).decode(wds.image.resize_center_crop("jpg", 20, (14, 19), format=format)).batched(8)
    options = {"rank": 0, "world_size": 2, "pad_batches": True}
    mixed = run(plain.mixup("jpg", "cls", 10, cutmix_probability=cuts, label_smoothing=0.1), **options)
    assert not mixed[-1]["__mask__"].all()

    def planar(pictures):
        tensor = torch.tensor(pictures).float()
        return tensor.permute(0, 3, 1, 2) if format == "rgb8" else tensor[:, None] if format == "l" else tensor

    for before, after in zip(run(plain, **options), mixed, strict=True):
        real = before["__mask__"]
        assert np.array_equal(after["jpg"][~real], before["jpg"][~real])
        pictures, found = planar(before["jpg"][real]), planar(after["jpg"][real])
        labels, shares = torch.tensor(before["cls"][real]), (after["cls"][real] - 0.01) / 0.9
        share = float(shares[1, labels[1]])
        rows, columns = np.nonzero((found != pictures).any(0).any(0).numpy())
        box = (columns.min(), rows.min(), columns.max() + 1, rows.max() + 1) if len(rows) else (0, 0, 0, 0)
        area = (box[2] - box[0]) * (box[3] - box[1]) / (14 * 19)
        given = {"lam": share, "box": box, "lam_adjusted": 1 - area, "labels": labels, "batch_size": len(labels)}
        theirs = (v2.CutMix if cuts else v2.MixUp)(num_classes=10)
        assert np.allclose(found, theirs.transform(pictures, given), atol=0.501 if format == "rgb8" else 1e-5)
        assert np.allclose(shares, theirs.transform(labels, given), atol=1e-5)


@pytest.mark.parametrize("cuts", [0, 1])
def test_mixup_and_cutmix_draw_as_torchvisions_do(shards, cuts):
    blank = np.zeros((30, 20), np.uint8)
    pair = wds.dataset(shards).slice(2).map(lambda sample: {"x": blank, "cls": int(sample["__key__"])}).batched(2)
    mixed = pair.cached().repeat(DRAWS).mixup("x", "cls", 2, mixup_alpha=0.2, cutmix_probability=cuts)
    torch.manual_seed(0)
    theirs = v2.CutMix() if cuts else v2.MixUp(alpha=0.2)
    expected = [
        theirs.make_params([torch.empty(2, 1, 30, 20)])["lam_adjusted" if cuts else "lam"] for _ in range(DRAWS)
    ]
    assert_same_distribution([float(batch["cls"][0, 0]) for batch in run(mixed)], expected)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"kind": "PNG"}])
def test_each_view_is_the_crop_that_its_box_names(options):
    file = file_of(SMOOTH, **options)
    views = [
        wds.image.Views("wide", (24, 40), scale=(0.4, 1), box=True),
        wds.image.Views("small", 24, count=5, scale=(0.05, 0.3), box=True, augment=[augment.fixed("solarize", 0)]),
    ]
    sample = wds.decode({"jpg": file, "cls": b"1"}, wds.image.multi_crop("jpg", views))
    assert {name for name in sample if name[0] != "_"} == {"cls", "wide", "wide.box", "small", "small.box"}
    assert sample["small"].shape == (5, 24, 24, 3) and len({box.tobytes() for box in sample["small.box"]}) == 5
    for view, box in [
        (sample["wide"], sample["wide.box"]),
        *zip(255 - sample["small"], sample["small.box"], strict=True),
    ]:
        alone = wds.image.decode_resized(file, tuple(map(int, box[:4])), view.shape[1], view.shape[0])
        assert np.array_equal(view, alone[:, ::-1] if box[6] else alone)


def test_mistakes_are_refused_with_the_way_on(photos):
    def crop(*changes, **options):
        return wds.image.random_resized_crop("jpg", 8, augment=changes, **options)

    samples = wds.dataset(photos)
    for words, mistake in {
        "multi_crop": lambda: run(samples.decode(crop(), crop()), on_error="skip"),
        "put erasing last": lambda: run(samples.decode(crop(augment.random_erasing(), augment.grayscale()))),
        "masks and the box": lambda: run(samples.decode(crop(augment.rand_augment(), masks="seg.png"))),
        "needs a float format": lambda: run(samples.decode(crop(augment.random_erasing(noise=True)))),
        "use RGB or grey": lambda: run(samples.decode(crop(augment.grayscale(), format="stored"))),
        "give 127.5": lambda: augment.solarize(threshold=0.5),
        "whole levels": lambda: augment.rand_augment(fill=(0.5, 0.5, 0.5)),
        "odd number": lambda: augment.gaussian_blur(kernel=4),
        "use one of brightness": lambda: augment.fixed("invert"),
        "right number of classes": lambda: run(samples.decode(crop()).batched(8).mixup("jpg", "cls", 3)),
        "another name": lambda: run(samples.decode(wds.image.multi_crop("jpg", [wds.image.Views("cls", 8)]))),
    }.items():
        with pytest.raises(wds.UsageError, match=words):
            mistake()
    with pytest.raises(TypeError, match="in a map"):
        crop(v2.RandAugment())


def test_restart_markers_leave_a_file_alone_that_they_would_change():
    pair = file_of(SMOOTH, "MPO", save_all=True, append_images=[Image.fromarray(NOISE)])
    coarse = b"\xff\xda".join(file_of(SMOOTH, progressive=True).split(b"\xff\xda")[:3]) + b"\xff\xd9"
    for file in (pair, coarse):
        assert wds.image.prepare_jpeg(file, restart_markers=True) == file
    assert Image.open(io.BytesIO(wds.image.prepare_jpeg(pair, max_side=50))).format == "JPEG"


def test_a_prepared_jpeg_keeps_its_exif_data_and_profile_for_other_readers():
    exif = Image.Exif()
    exif[274] = 6
    file = file_of(SMOOTH, exif=exif, icc_profile=b"a profile", progressive=True)
    marked = Image.open(io.BytesIO(wds.image.prepare_jpeg(file, restart_markers=True)))
    shrunk = Image.open(io.BytesIO(wds.image.prepare_jpeg(file, max_side=50, quality=80)))
    assert np.array_equal(marked, Image.open(io.BytesIO(file))) and shrunk.size == (50, 33)
    for picture in (marked, shrunk):
        assert picture.getexif()[274] == 6 and picture.info["icc_profile"] == b"a profile"
