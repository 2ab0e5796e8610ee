"""Lists of pictures and rows of whole samples, against transformers and Pillow."""

import io
import logging

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from support import plain, run, shard_of
from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

import libwds as wds
import libwds.huggingface
import libwds.torch

PICTURES = wds.image.native("*.jpg;*.png", multiple=14, max_pixels=60 * 60, into="images")
LABELS = wds.AlignedField("labels", fill=-100)


def file_of(height, width, level, kind="JPEG", **options):
    file = io.BytesIO()
    Image.new("RGB", (width, height), (level,) * 3).save(file, kind, **options)
    return file.getvalue()


@pytest.fixture(scope="module")
def chats(tmp_path_factory):
    """Sample n has n % 4 pictures, whose grey levels are 10 n, 10 n + 1 and so on."""
    names = ["2.jpg", "9.png", "10.jpeg"]
    samples = [
        {"txt": "word " * (n % 5 + 1)}
        | {names[i]: file_of(30 + 9 * n, 70, 10 * n + i, "PNG") for i in reversed(range(n % 4))}
        for n in range(20)
    ]
    return shard_of(tmp_path_factory.mktemp("chats"), *samples)


def test_a_pattern_gives_a_list_in_natural_order_whose_sizes_are_known_before(chats):
    samples = wds.dataset(chats).fields("*.jpg;*.png", "txt")
    for number, (stored, decoded) in enumerate(zip(run(samples), run(samples.decode(PICTURES)), strict=True)):
        assert [picture[0, 0, 0] for picture in decoded["images"]] == [10 * number + i for i in range(number % 4)]
        assert [picture.shape[:2] for picture in decoded["images"]] == PICTURES.sizes(stored)
        assert decoded.keys() == {"__key__", "__url__", "__mask__", "txt", "images"}
    lengths = wds.decoder("*.txt", len, into="lengths")
    assert wds.decode({"10.txt": b"abc", "txt": b"a", "9.txt": b"ab"}, lengths)["lengths"] == [1, 2, 3]
    crops = wds.image.resize_center_crop("*.jpg", 8, 8, into="images")
    assert [len(own) for own in run(wds.dataset(chats).fields("*.jpg").decode(crops).batched(4))[0]["images"]] == [
        0,
        1,
        1,
        2,
    ]


def test_sizes_are_those_of_the_qwen2_vl_processor():
    random = np.random.default_rng(0)
    for multiple, least, most in [(28, 56 * 56, 28 * 28 * 1280), (28, 3136, 512 * 512), (32, 256 * 256, 256 * 256)]:
        pictures = wds.image.native("jpg", multiple=multiple, min_pixels=least, max_pixels=most)
        squares = [(side, side) for side in range(1, 1500)]
        for height, width in [*squares, *np.exp(random.uniform(3, 8.2, (2000, 2))).astype(int).tolist()]:
            assert pictures.size(height, width) == smart_resize(height, width, multiple, least, most)
    with pytest.raises(wds.DataError, match="200 times"):
        wds.decode({"jpg": file_of(2, 401, 0)}, PICTURES)
    with pytest.raises(wds.UsageError, match="512 \\* 512"):
        wds.image.native("jpg", max_pixels=512).size(9, 9)


def test_pixels_are_those_of_the_processor_and_sizes_follow_exif_rotation(photos):
    processor = transformers.Qwen2VLImageProcessor(min_pixels=56 * 56, max_pixels=70 * 70)
    ours = wds.image.native("jpg", max_pixels=70 * 70, format="torchrgb")
    for sample in run(wds.dataset(photos).slice(3)):
        theirs = processor(Image.open(io.BytesIO(sample["jpg"])), do_normalize=False, return_tensors="pt")
        again = processor(wds.decode(sample, ours)["jpg"], do_normalize=False, do_resize=False, do_rescale=False)
        assert (theirs["pixel_values"] - torch.as_tensor(again["pixel_values"])).abs().mean() < 0.01
    exif = Image.Exif()
    exif[0x0112] = 6
    turned, upright = {"jpg": file_of(56, 112, 0, exif=exif)}, wds.image.native("jpg", format=wds.image.rgb8.upright())
    assert upright.sizes(turned) == [wds.decode(turned, upright)["jpg"].shape[:2]] == [(112, 56)]


def test_a_list_that_would_lack_a_picture_is_refused_or_warned_of(chats, caplog):
    samples = wds.dataset(chats)
    for wrong, advice in {
        samples.decode("rgb8", PICTURES): "decoder first",
        samples.decode("rgb8").decode(PICTURES): "decoded already",
        samples.decode(PICTURES).decode(PICTURES): "there already",
        samples.decode(PICTURES).map(PICTURES.sizes): "from their shapes",
        samples.packed_samples(lambda _: 1, 4).fields("*.jpg").decode(PICTURES): "__keys__",
    }.items():
        with pytest.raises(wds.UsageError, match=advice):
            run(wrong)
    with caplog.at_level(logging.WARNING):
        run(samples.decode(wds.image.native("*.webp", into="images")))
        run(samples.repeat(5).map(lambda _: {"ids": [1]}).packed_samples("ids", 50).decode(PICTURES))
    assert caplog.text.count("no field has matched '*.webp'") == caplog.text.count("no field has matched '*.jpg") == 1


def test_tokens_may_be_stored_as_json_and_aligned_fields_may_have_further_axes(tmp_path):
    samples = [{"json": [n] * n, "npy": np.full((n, 2), n / 2)} for n in (1, 2)]
    (row,) = run(wds.dataset(shard_of(tmp_path, *samples)).decode().packed_samples("json", 4, aligned={"npy": -1}))
    assert plain([row["json"], row["npy"]]) == [[1, 2, 2, 0], [[0.5, 0.5], [1, 1], [1, 1], [-1, -1]]]


def with_tokens(sample, sizes):
    ids = [1] * sum(height * width // 14**2 for height, width in sizes) + list(sample["txt"].encode())
    return sample | {"ids": ids, "labels": ids, "reward": None}


@pytest.mark.parametrize("processes", [0, 1])
def test_pictures_decode_alike_before_and_after_packing(chats, processes):
    def packed(samples, sizes_of):
        return samples.map(lambda own: with_tokens(own, sizes_of(own))).packed_samples("ids", 128, aligned=LABELS)

    before = packed(wds.dataset(chats).decode(PICTURES), lambda own: [picture.shape[:2] for picture in own["images"]])
    after = packed(wds.dataset(chats).decode(), PICTURES.sizes)
    expected = plain(run(before.batched(2)))
    assert plain(run(after.decode(PICTURES).batched(2), processes=processes)) == expected
    assert plain(run(after.map(dict).decode(PICTURES).map(dict).batched(2), processes=processes)) == expected
    assert sum(len(own) for batch in expected for row in batch["images"] for own in row) == 30


def test_a_bad_picture_in_a_row_names_its_sample_and_counts_all_that_are_lost(tmp_path):
    shard = shard_of(tmp_path, *[{"0.jpg": b"no picture" if n == 4 else file_of(56, 56, n)} for n in range(9)])
    rows = wds.dataset(shard).packed_samples(lambda _: 1, 3).decode(PICTURES)
    with pytest.raises(wds.DataError, match=r"packed row of 3 samples, .*media.tar: sample '4', field '0.jpg'"):
        run(rows)
    loader = wds.Loader(rows, on_error="skip")
    assert len(list(loader)) == 2 and loader.skipped().samples == 3


def test_a_dataloader_batches_rows_as_the_pipeline_does(chats):
    samples = wds.dataset(chats).decode().map(lambda own: with_tokens(own, []))
    for rows in (samples.packed_samples("ids", 40, aligned=LABELS), samples.fields("ids").packed("ids", 40)):
        batches = torch.utils.data.DataLoader(wds.torch.Dataset(rows), batch_size=3)
        assert plain(list(batches)) == plain(run(rows.batched(3)))


def llama(attention):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    config = transformers.LlamaConfig(**sizes, vocab_size=128, initializer_range=0.5, attn_implementation=attention)
    return transformers.LlamaForCausalLM(config)


def tokenize(sample):
    ids = list(sample["txt"].encode()) * (sample["cls"] % 3 + 1)
    return {"input_ids": ids, "labels": ids}


def loss_one_by_one(model, documents):
    ids = [torch.tensor([document["input_ids"]]) for document in documents]
    return sum(model(own, labels=own).loss * (own.numel() - 1) for own in ids) / sum(own.numel() - 1 for own in ids)


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_the_loss_on_a_packed_row_is_that_of_its_samples_one_by_one(shards, attention):
    model, samples = llama(attention), wds.dataset(shards).decode().map(tokenize)
    documents = {own["__key__"]: own for own in run(samples)}
    for row in wds.torch.Loader(samples.packed_samples("input_ids", 100, aligned=LABELS).slice(6, 10).batched(1)):
        expected = loss_one_by_one(model, [documents[key] for key in row["__keys__"][0]])
        inputs = {"labels": row["labels"].masked_fill(row["input_ids.position"] == 0, -100), "use_cache": False}
        assert torch.isclose(model(row["input_ids"], position_ids=row["input_ids.position"], **inputs).loss, expected)
        assert not torch.isclose(model(row["input_ids"], **inputs).loss, expected, rtol=1e-4)


def test_the_trainer_keeps_the_samples_of_a_row_apart(shards, tmp_path):
    samples = wds.dataset(shards).decode().map(tokenize).slice(20)
    masked = samples.map(lambda own: own | {"attention_mask": [1] * len(own["labels"])})
    rows = masked.packed_samples("input_ids", 100, aligned=LABELS)
    expected = loss_one_by_one(llama("sdpa"), run(samples)).item()

    def first_loss(rows, **settings):
        arguments = transformers.TrainingArguments(tmp_path, use_cpu=True, max_steps=1, disable_tqdm=True, **settings)
        return libwds.huggingface.Trainer(llama("sdpa"), arguments, train_dataset=rows).train().training_loss

    renamed = samples.rename(ids="input_ids").packed_samples("ids", 100, aligned=LABELS).rename(input_ids="ids")
    assert [first_loss(rows), first_loss(renamed)] == pytest.approx([expected] * 2, rel=1e-5)
    with pytest.raises(wds.UsageError, match="lost their positions"):
        first_loss(rows.fields("input_ids", "labels"))
    with pytest.raises(wds.UsageError, match="labels are not packed"):
        first_loss(samples.packed_samples("input_ids", 100))
    with pytest.raises(wds.UsageError, match="data_collator"):
        first_loss(rows, remove_unused_columns=False)
