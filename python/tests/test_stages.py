import dataclasses
import json
import pickle
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import ALL, ROOT, SIZES, keys, ls, plain, run

import libwds as wds


def public_names(header, pattern):
    text = (ROOT / "include/wds/pipeline" / header).read_text().split(" private:")[0]
    return set(re.findall(pattern, text, re.MULTILINE))


def test_every_public_cpp_stage_has_a_counterpart():
    methods = public_names("pipeline.hpp", r"^  (?:Pipeline(?:<.*>)?|auto) (\w+)\(")
    starts = public_names("sources.hpp", r"^Pipeline<\w+> (\w+)\(") | public_names("mix.hpp", r"^Pipeline<T> (\w+)\(")
    assert {"map", "to_tuple", "stage"} <= methods and {"dataset", "concat"} <= starts
    assert {name for name in methods if not hasattr(wds.Pipeline, name)} == set()
    assert starts - set(wds.__all__) == {"mixed"}  # That one is in wds::detail.


@pytest.mark.parametrize(
    ("flags", "pipeline", "options"),
    [
        ("", lambda s: wds.dataset(s), {}),
        ("--shuffle 9 --seed 5", lambda s: wds.dataset(s, shuffle=9), {"seed": 5}),
        ("--shuffle 9 --rank 1 --world-size 3", lambda s: wds.dataset(s, shuffle=9), {"rank": 1, "world_size": 3}),
        ("--streams 6 --rank 0 --world-size 2", lambda s: wds.dataset(s, streams=6), {"rank": 0, "world_size": 2}),
        ("--split resample --with-epoch 300", lambda s: wds.dataset(s, split="resample").with_epoch(300), {}),
        ("--global-shuffle --workers 2", lambda s: wds.global_shuffle(s).workers(2), {}),
    ],
)
def test_a_seed_gives_the_order_that_it_gives_in_cpp(shards, flags, pipeline, options):
    listed = [(row["key"], not row.get("padding")) for row in ls(shards, "--epoch", 2, *flags.split())]
    assert [(s["__key__"], s["__mask__"]) for s in wds.Loader(pipeline(shards), **options).epoch(2)] == listed


def test_states_pass_between_python_and_the_command(shards, tmp_path):
    state = tmp_path / "state.json"
    first = ls(shards, "--shuffle", 9, "--limit", 30, "--save-state", state)
    loader = wds.Loader(wds.dataset(shards, shuffle=9))
    loader.load_state_dict(json.loads(state.read_text()))
    items = iter(loader)
    second = [next(items)["__key__"] for _ in range(30)]
    state.write_text(json.dumps(loader.state_dict()))
    third = ls(shards, "--shuffle", 9, "--resume", state)
    assert [row["key"] for row in first] + second + [row["key"] for row in third] == [
        row["key"] for row in ls(shards, "--shuffle", 9)
    ]


def test_dataset_stands_for_seven_stages(shards):
    spelled_out = (
        wds.shard_list(shards).shuffle().split_by_node().split_by_worker().read_samples().shuffle(9).workers(4)
    )
    assert keys(run(spelled_out)) == keys(run(wds.dataset(shards, shuffle=9))) != ALL


@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        (lambda p: p.slice(3), [0, 1, 2]),
        (lambda p: p.slice(10, 20, 5), [10, 15]),
        (lambda p: p.slice(99, None), [99, 100]),
        (lambda p: p.select(lambda s: s["cls"] % 50 == 0), [0, 50, 100]),
        (lambda p: p.slice(2).flat_map(lambda s: [s] * (s["cls"] + 1)), [0, 1, 1]),
        (lambda p: p.slice(2).flat_map(lambda s: ({"n": n} for n in range(2))), [0, 0, 1, 1]),
        (lambda p: p.slice(2).repeat(2), [0, 1, 0, 1]),
        (lambda p: p.slice(2).with_epoch(5), [0, 1, 0, 1, 0]),
        (lambda p: p.listed(7).unlisted(), ALL),
        (lambda p: p.fields("cls").batched(7).listed(2).unlisted().unbatched(), ALL),
        (lambda p: p.fields(["cls", "txt"]).batched(7, last="drop").unbatched(), ALL[:98]),
        (lambda p: p.cached().replicated().uneven_steps().with_length(3), ALL),
        (lambda p: p.compose(lambda q: q.slice(1)), [0]),
        (lambda p: wds.concat([p.slice(2), p.slice(5, 7)]), [0, 1, 5, 6]),
        (lambda p: wds.round_robin([p.slice(3), p.slice(5, 6)], rule="drop"), [0, 5, 1, 2]),
        (lambda p: wds.mix([p.slice(2), p.slice(5, 7)], [0, 1], rule="stop"), [5, 6]),
    ],
)
def test_stages_choose_these_samples(shards, stages, expected):
    assert keys(run(stages(wds.dataset(shards).decode()))) == expected


def test_random_subsets(shards):
    samples = wds.dataset(shards)
    held, others = keys(run(samples.held_out(0.3, salt=1))), keys(run(samples.not_held_out(0.3, salt=1)))
    assert sorted(held + others) == ALL and 15 < len(held) < 45
    assert held != keys(run(samples.held_out(0.3)))
    assert 30 < len(run(samples.rsample(0.5))) < 70


def test_shards_can_be_looked_at_changed_and_weighted(shards):
    listed = run(wds.shard_list(shards))
    assert [shard.count for shard in listed] == SIZES
    assert keys(run(wds.dataset(listed[1:2]))) == [31, 32, 33, 34]
    heads = wds.shard_list(shards).select(lambda s: s.count > 30).map(lambda s: dataclasses.replace(s, end=2))
    assert keys(run(heads.read_samples())) == [0, 1, 64, 65]
    drawn = wds.shard_list(shards).resample(lambda shard: shard.count == 4).read_samples().with_epoch(8)
    assert keys(run(drawn)) == [31, 32, 33, 34] * 2
    even = wds.shard_list(shards).split_evenly(remainder="drop").read_samples().streams(4)
    assert len(run(even, rank=1, world_size=2)) == 50


def test_fields_can_be_renamed_mapped_and_added(shards):
    samples = wds.dataset(shards, rename=lambda name: None if "npy" in name else name.replace("txt", "text")).slice(
        1, 2
    )
    changed = samples.decode().rename(label="id;cls").map_dict(text=str.upper).associate({"1": {"extra": [1.5]}})
    labels = {"__key__": "1", "__url__": str(shards / "part-0.tar"), "__mask__": True}
    assert run(changed) == [labels | {"label": 1, "text": "TEXT 1", "extra": [1.5]}]
    assert run(samples.associate(wds.IndexedDataset(shards, fields=["txt"])).to_tuple("txt")) == [(b"text 1",)]
    assert run(samples.associate(lambda key: {"k": key}, waits=True).to_tuple("k", "__mask__")) == [("1", True)]
    with pytest.raises(wds.DataError, match="sample '1'.*nothing for this key"):
        run(samples.associate({}))


def test_sequences_are_padded_bucketed_and_packed(shards):
    tokens = wds.dataset(shards).fields("npy").decode()
    padding = wds.Padding("npy", value=-1, multiple=4)
    first = run(tokens.batched(2, padding=padding))[0]
    assert plain([first["npy"], first["npy.length"]]) == [[[0, -1, -1, -1], [1, 1, -1, -1]], [1, 2]]
    for rule in wds.by_length("npy", [3]), lambda sample: int(len(sample["npy"]) > 3):
        batches = run(tokens.bucketed(rule, 5, padding=padding))
        assert sorted(keys(batches)) == ALL
        assert all(len(set(batch["npy.length"] > 3)) == 1 for batch in batches)
    batches = run(tokens.batched_by_tokens("npy", 16, window=20))
    assert sorted(keys(batches)) == ALL and max(batch["npy"].size for batch in batches) == 16
    # The arrays may come from a Python function.
    row = run(tokens.map_dict(npy=lambda array: array + 10).packed("npy", 6, separator=0))[0]
    assert plain([row["npy"], row["npy.segment"]]) == [[10, 0, 11, 11, 0, 12], [1, 1, 2, 2, 2, 3]]


def test_lists_of_tokens_serve_as_sequences(shards):
    tokens = wds.dataset(shards).slice(3).map(lambda sample: {"ids": [7] * int(sample["__key__"])})
    assert plain(run(tokens.batched(3, padding=wds.Padding("ids")))[0]["ids"]) == [[0, 0], [7, 0], [7, 7]]
    assert plain(run(tokens.packed("ids", 4))[0]["ids"]) == [7, 7, 7, 0]
    assert run(tokens.batched_by_tokens("ids", 6))[0]["ids"].shape == (3, 2)


def test_a_flat_map_may_yield_one_dict_again_after_changing_it(shards):
    def views(sample):
        for sample["view"] in range(2):
            yield sample

    assert [sample["view"] for sample in run(wds.dataset(shards).slice(1).flat_map(views))] == [0, 1]


def test_a_generator_is_a_stage_that_resumes(shards):
    def stutter(samples, rng, context):
        for sample in samples:
            for _ in range(rng.integers(3)):
                yield sample | {"where": (context.worker, context.epoch)}

    pipeline = wds.shard_list(shards).split_by_worker().read_samples().stage(stutter).workers(2)
    whole = list(wds.Loader(pipeline).epoch(3))
    assert {sample["where"] for sample in whole} == {(0, 3), (1, 3)} and keys(whole) != keys(run(pipeline))
    stopped, resumed = wds.Loader(pipeline), wds.Loader(pipeline)
    items = stopped.epoch(3)
    start = [next(items) for _ in range(40)]
    resumed.load_state_dict(stopped.state_dict())
    assert start + list(resumed) == whole


def test_a_generator_that_keeps_the_count_keeps_the_length_and_the_padding(shards):
    def fresh(samples):
        for sample in samples:
            yield {"__key__": sample["__key__"], "n": 1}

    ranks = [wds.Loader(wds.dataset(shards).stage(fresh, keeps_count=True), rank=r, world_size=2) for r in (0, 1)]
    assert [len(loader) for loader in ranks] == [51, 51]
    assert sorted(keys(ranks[0]) + keys(ranks[1])) == ALL
    with pytest.raises(wds.UsageError, match=r"stage\(fresh\) makes the number of steps depend on the data"):
        run(wds.dataset(shards).stage(fresh), rank=0, world_size=2)


def test_a_generator_cannot_swallow_an_error_of_its_input(shards):
    def careless(samples):
        try:
            yield from samples
        except Exception:
            return

    with pytest.raises(wds.DataError, match="'missing'"):
        run(wds.dataset(shards).fields("missing").stage(careless))


def test_a_generator_cannot_hand_its_input_to_another_thread(shards):
    def pooled(samples):
        with ThreadPoolExecutor(1) as pool:
            yield pool.submit(next, samples).result()

    with pytest.raises(wds.UsageError, match="not from another thread"):
        run(wds.dataset(shards).stage(pooled))


def test_a_generator_can_give_another_kind_of_item(shards):
    def pairs(samples):
        for pair in zip(samples, samples, strict=False):
            yield wds.collate(pair)

    batches = wds.dataset(shards).fields("cls").decode().stage(pairs, gives="batches")
    assert plain(run(batches)[1]["cls"]) == [2, 3]
    assert [sample["cls"] for sample in run(batches.unbatched())] == ALL[:100]


def test_cached_items_are_not_changed_by_later_functions(shards):
    def count_up(sample):
        sample["seen"]["times"] += 1
        sample["array"] += 1
        return sample

    first = wds.dataset(shards).slice(1).map(lambda s: {"seen": {"times": 0}, "array": np.zeros(1)})
    samples = run(first.cached().repeat(3).map(count_up))
    assert [(s["seen"]["times"], s["array"][0]) for s in samples] == [(1, 1)] * 3


def test_a_pipeline_prints_as_it_was_written_and_hides_credentials():
    crop = wds.image.random_resized_crop("jpg", 224, flip=0)
    web = wds.dataset("https://me:secret@example.org/a-{0..9}.tar?token=secret", shuffle=5000).fields("jpg;png", "cls")
    pipeline = (
        wds.mix([web.decode(crop), wds.dataset(["a", "b"]).decode("rgb8")], [3, 1]).map(len).batched(8, last="drop")
    )
    assert repr(pipeline) == (
        "mix([dataset('https://example.org/a-{0..9}.tar', shuffle=5000).fields('jpg;png', 'cls')"
        ".decode(image.random_resized_crop('jpg', 224, flip=0)), dataset(['a', 'b']).decode('rgb8')], [3, 1])"
        ".map(len).batched(8, last='drop')"
    )


def test_pipelines_and_loaders_pickle_with_their_lambdas(shards):
    others = wds.IndexedDataset(shards, fields=["txt"])
    pipeline = wds.dataset(shards, shuffle=9).associate(others).decode().map(lambda s, rng: (s["cls"], rng.random()))
    whole = run(pipeline)
    assert run(pickle.loads(pickle.dumps(pipeline))) == whole
    loader = wds.Loader(pipeline)
    items = iter(loader)
    start = [next(items) for _ in range(5)]
    assert start + list(pickle.loads(pickle.dumps(loader))) == whole


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda p: p.batched(0), wds.UsageError, r"batched\(0\)"),
        (lambda p: p.batched(-1), ValueError, "size must be a whole number"),
        (lambda p: p.batched("8"), TypeError, "size must be a whole number.*not '8'"),
        (lambda p: p.batched(2, last="pad"), wds.UsageError, "last cannot be 'pad'; use one of keep, drop"),
        (lambda p: p.batched(2).decode(), wds.UsageError, r"decode\(\) takes samples"),
        (lambda p: p.shuffle(), wds.UsageError, "give a buffer size"),
        (lambda p: p.split_evenly(), wds.UsageError, "takes shards"),
        (lambda p: p.map(3), TypeError, "expected a function"),
        (lambda p: p.decode("rgb9"), wds.UsageError, "no image spec 'rgb9'"),
        (lambda p: p.decode("pil"), wds.UsageError, "Image.fromarray"),
        (lambda p: wds.dataset("a", shuffle=True), TypeError, "as in shuffle=5000"),
        (lambda p: run(p.map(lambda s: {"t": {1}}).packed("t", 2)), wds.UsageError, "an object, not an array"),
        (lambda p: p.decode(len), TypeError, "takes decoders"),
        (lambda p: wds.mix([p, p.batched(2)]), wds.UsageError, "different kinds"),
        (lambda p: wds.mix([p], [1, 2]), wds.UsageError, "2 weights"),
        (lambda p: wds.Loader(p, on_error="ignore"), wds.UsageError, "use one of fail, skip"),
        (lambda p: wds.Loader(p, io={"timeout": 1}), TypeError, "IoOptions"),
        (lambda p: list(p), TypeError, "libwds.Loader"),
        (lambda p: run(p.map(print)), wds.UsageError, "returned None"),
        (lambda p: run(wds.dataset("/no/such/file.tar")), FileNotFoundError, "file.tar"),
    ],
)
def test_a_mistake_gets_a_message_that_names_it(shards, mistake, error, message):
    with pytest.raises(error, match=message):
        mistake(wds.dataset(shards))
