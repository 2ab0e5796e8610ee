"""libwds.compat must do what webdataset does. WDS_TEST_SEEDS sets the number of random pipelines."""

import collections
import importlib
import inspect
import io
import os
import pickle
import pkgutil
import tarfile

import numpy as np
import pytest
import torch
import webdataset
from compat_pipelines import SIZES, RandomPipeline, described, outcome, tar_of, write_shards
from PIL import Image
from support import results_of_ranks

import libwds.compat

BOTH = (webdataset, libwds.compat)
SEEDS = int(os.environ.get("WDS_TEST_SEEDS", 200))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_shards(tmp_path_factory.mktemp("theirs"), webdataset)


def same(make, **options):
    """The outcome of `make(wds)`, which must be equal for both packages."""
    theirs, ours = (outcome(lambda wds=wds: make(wds), **options) for wds in BOTH)
    assert ours == theirs
    return ours


def test_random_pipelines_agree(folder, monkeypatch):
    tally = collections.Counter()
    for seed in range(SEEDS):
        for name, value in (
            {"RANK": seed % 2, "WORLD_SIZE": 2}.items() if seed % 3 == 0 else {"RANK": 0, "WORLD_SIZE": 1}.items()
        ):
            monkeypatch.setenv(name, str(value))
        print("seed", seed)
        found = same(lambda wds, seed=seed: RandomPipeline(wds, seed, folder).build(), seed=seed)
        tally.update(set(found["errors"]) or ["items" if found["passes"][0] else "nothing"])
    assert tally["items"] > SEEDS / 3, tally
    assert tally.keys() >= {"ValueError", "KeyError", "AssertionError", "DecodingError", "FileNotFoundError"}, tally


@pytest.mark.parametrize("workers", [0, 1, 2])
def test_random_pipelines_agree_in_a_dataloader(folder, workers):
    for seed in range(SEEDS // 25):
        print("seed", seed)
        same(lambda wds, seed=seed: RandomPipeline(wds, seed + 100 * workers, folder, workers).build(), seed=seed)


def test_random_pipelines_agree_on_two_ranks(folder, tmp_path):
    first, second = results_of_ranks("compat_ranks.py", tmp_path, folder)
    assert first[1] == first[0] and second[1] == second[0]
    assert sum(one != other for one, other in zip(first[1], second[1], strict=True)) > 10


def test_tensors_of_any_kind_cross_from_a_worker():
    tensors = [torch.arange(6).reshape(2, 3).T, torch.ones(0), torch.tensor(True), torch.ones(2, dtype=torch.bfloat16)]
    tensors += [torch.ones(2, dtype=torch.complex64), torch.arange(20_000)]
    found = same(lambda wds: wds.WebLoader(wds.FluidWrapper([{"a": tensors}]), batch_size=None, num_workers=1))
    assert found["passes"][0] == [described({"a": tensors})]


def test_unseeded_orders_hold_the_same_samples(folder):
    urls = f"{folder}/s{{0..5}}.tar"

    def keys(dataset):
        return [sample["__key__"] for sample in dataset]

    stored = keys(webdataset.WebDataset(urls, shardshuffle=False))
    for wds in BOTH:
        shuffled = wds.WebDataset(urls, shardshuffle=4).shuffle(20)
        assert keys(shuffled) != keys(shuffled) and sorted(keys(shuffled)) == sorted(stored)
        drawn = keys(wds.WebDataset(urls, resampled=True).with_epoch(1500))
        assert len(drawn) == 1500 and set(drawn) == set(stored)
        assert set(wds.DataPipeline([[1, 2, 3]], wds.resampled(200))) == {1, 2, 3}


def test_every_name_is_there_with_its_arguments():
    assert set(libwds.compat.__all__) >= {name for name in dir(webdataset) if not name.startswith("_")} - {
        "multi",
        "typecheck",
    }
    for module in {found.name for found in pkgutil.iter_modules(webdataset.__path__)} - {"multi", "typecheck"}:
        theirs, ours = (importlib.import_module(f"{wds.__name__}.{module}") for wds in BOTH)
        for name, original in vars(theirs).items():
            if callable(original) and getattr(original, "__module__", None) == theirs.__name__:
                own = getattr(ours, name)
                if name in vars(ours) and name not in ("Pipe", "compose2"):
                    check_arguments(original, own)
                elif name not in vars(ours):
                    with pytest.raises(NotImplementedError, match=f"leaves out {name}; use "):
                        own()


def check_arguments(original, own):
    if inspect.isclass(original):
        for name, method in inspect.getmembers(original, inspect.isfunction):
            if name in vars(original) and name not in (
                "__getstate__",
                "__str__",
                "__repr__",
                "__exit__",
            ):
                check_arguments(method, getattr(own, name))
        return
    try:
        theirs, ours = (inspect.signature(function).parameters for function in (original, own))
    except ValueError:  # `slice` is a built-in function.
        return
    takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in ours.values())
    for position, (name, parameter) in enumerate(theirs.items()):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            assert list(ours)[position] == name, original
        if isinstance(parameter.default, int | float | str) and (name in ours or not takes_any):
            assert ours[name].default == parameter.default, (original, name)


@pytest.mark.parametrize(
    "pattern",
    ["a{08..11}.tar", "{8..010}", "{3..1}{a,b{1,2},}", "{0..10..5}::x{a}{}", r"\{a,b\}", "{-01..1}", "${PART}/{Y..b}"],
)
def test_patterns_expand_alike(pattern, monkeypatch):
    monkeypatch.setenv("WDS_PART", "x{1,2}")
    assert same(lambda wds: wds.SimpleShardList(pattern))["length"] > 0


@pytest.mark.parametrize("start, line_end", [("", "\n"), ("\ufeff", "\r\n\r\n")])
def test_yaml_specs_draw_alike(folder, tmp_path, monkeypatch, start, line_end):
    monkeypatch.setenv("ALLOW_OBSOLETE", "1")
    monkeypatch.setenv("DATA", str(folder.parent))
    lines = ["prefix: $DATA/", f"buckets: {folder.name}", "datasets:", "  - shards: s{0..3}.tar", "    choose: 2"]
    lines += ["  - shards: ['s4.tar', 's5.tar']", "    resample: 3", "    name: more", "  - shards: s1.tar"]
    (tmp_path / "spec.yaml").write_text(start + line_end.join(lines), newline="")

    def make(wds):
        dataset = wds.WebDataset(str(tmp_path / "spec.yaml"), shardshuffle=False)
        dataset.stage(0).set_epoch(4)
        return dataset

    found = same(make, passes=3)
    assert not found["errors"] and found["passes"][0] != found["passes"][1]
    for wrong in [
        {"shards": "a", "choose": 2},
        {"shards": "a", "chose": 1},
        {"shards": "a", "choose": 1, "resample": 1},
    ]:
        assert same(lambda wds, wrong=wrong: wds.MultiShardSample({"datasets": [wrong]}))["refused"]


def test_odd_members_group_alike(tmp_path):
    folder = tarfile.TarInfo("dir.d")
    folder.type = tarfile.DIRTYPE
    names = ["README", "a.seg.PNG", "__meta__/x.json", "a.txt", "d.1/README", "d.1/b.", "d.1/b..x", "./c.cls", "__m__"]
    names += ["x" * 150 + ".txt", "é.txt", "bad.txt", "bad.__bad__", "a.again", "a.AGAIN", "z.txt", ".hidden"]
    (tmp_path / "odd.tar").write_bytes(tar_of([folder, *((name, name.encode()) for name in names), ("z.empty", b"")]))
    url = str(tmp_path / "odd.tar")
    assert same(lambda wds: wds.WebDataset(url, shardshuffle=False))["errors"] == ["ValueError"] * 2
    assert len(same(lambda wds: wds.WebDataset([url, url], wds.ignore_and_continue))["passes"][0]) == 14

    def by_hand(wds):
        opened = [{"url": "name", "stream": io.BytesIO((tmp_path / "odd.tar").read_bytes())}]
        files = wds.tariterators.tar_file_expander(opened, eof_value=None)
        return wds.tariterators.group_by_keys(files, lambda name: (name[0], name), False, {"a.txt", "z.txt"})

    assert not same(by_hand)["errors"]
    for skipped in (None, "a", "__[^/]*__($|/)"):
        assert same(lambda wds, skipped=skipped: wds.tariterators.tar_file_iterator(wds.gopen(url), skipped))["passes"][
            0
        ]


def values_of_every_kind():
    grey = np.arange(24, dtype=np.uint8).reshape(4, 6)
    colour = np.stack([grey, grey * 2, grey * 3], -1)
    return {
        "__key__": "all",
        "cls": np.int64(7), "id": -3, "class": 2, "txt": "ü", "html": "<p>", "raw": b"\0\1", "TEXT": "upper",
        "json": {"é": [1, None, float("nan")]}, "null.json": None, "quoted.jsn": '"x"', "txt.gz": "packed",
        "npy": np.float16([1, 2]), "npz": {"a": grey}, "ten": [grey, np.float64([1.5])], "tb": grey,
        "mp": {"a": [1, b"x"]}, "cbor": {"b": 2.5}, "pth": {"w": torch.arange(3)}, "pyd": {1, 2},
        "jpg": colour, "png": Image.fromarray(colour).convert("P"), "float.png": colour / 255, "ppm": colour,
        "tif": grey, "img": colour, "_note": "left out",
    }  # fmt: skip


@pytest.mark.parametrize("name", ["a.tar", "a.tgz", "a.tar.bz2", "a.tar.xz"])
def test_each_reads_what_the_other_writes(tmp_path, name, monkeypatch):
    monkeypatch.setenv("WDS_ALLOW_PICKLE", "1")
    path, read, headers = str(tmp_path / name), [], []
    for writing in BOTH:
        with writing.TarWriter(path, user="me", group="us", mode=0o640, mtime=1234) as writer:
            size = writer.write(values_of_every_kind())
        read.append(same(lambda wds: wds.WebDataset(path, shardshuffle=False).decode("rgba8")))
        with tarfile.open(path, "r:" + {"tar": "", "tgz": "gz"}.get(ending := name.rpartition(".")[2], ending)) as tar:
            headers.append(
                [size, *((file.name, file.size, file.uname, file.gname, file.mode, file.mtime) for file in tar)]
            )
    assert read[0] == read[1] and headers[0] == headers[1] and not read[0]["errors"]


@pytest.mark.parametrize(
    "sample",
    [
        {"txt": "x"},
        {"__key__": 1, "txt": "x"},
        {"__key__": "a", "xyz": 1},
        {"__key__": "a", "png": np.full((2, 2), 2.0)},
        {"__key__": "a", "npz": 1},
    ],
)
def test_writers_refuse_alike(sample):
    assert same(lambda wds: wds.TarWriter(io.BytesIO()).write(sample))["refused"]


@pytest.mark.parametrize(
    "options",
    [{"maxcount": 4}, {"maxsize": 25, "start_shard": 3, "keep_meta": True}, {"maxcount": 5, "encoder": {"txt": repr}}],
)
def test_shard_writers_divide_alike(tmp_path, options, capsys):
    def make(wds):
        finished = []
        with wds.ShardWriter(str(tmp_path / "%02d.tar"), post=finished.append, **options) as writer:
            for n in range(10):
                writer.write({"__key__": str(n), "txt": "x" * n, "_note": "n"})
            total = writer.total
        return [total, capsys.readouterr().out, *libwds.compat.WebDataset(finished, shardshuffle=False)]

    assert len(same(make)["passes"][0]) == 12


def test_tenbin_agrees(tmp_path):
    arrays = [np.int16([[1, 2, 3], [4, 5, 6]]), np.float32([]), np.arange(70, dtype=np.uint64)]
    theirs, ours = (bytes(wds.tenbin.encode_buffer(arrays, ["a", "", "longname"])) for wds in BOTH)
    assert ours == theirs
    libwds.compat.tenbin.save(tmp_path / "a.ten", *arrays)
    assert not same(lambda wds: wds.tenbin.load(str(tmp_path / "a.ten")))["errors"]
    assert not same(lambda wds: wds.tenbin.read(io.BytesIO(ours), 2, infos=True))["errors"]
    for damaged in (ours[:90], ours[:100], b"x" + ours[1:]):
        with pytest.raises(ValueError, match="tenbin"):
            libwds.compat.tenbin.decode_buffer(damaged)
    more = [np.uint32([7]), np.array(2.5), np.array([1, 2], ">i4"), np.eye(3)[:, 1]]
    again = libwds.compat.tenbin.decode_buffer(libwds.compat.tenbin.encode_buffer(more))
    assert [array.tolist() for array in again] == [array.tolist() for array in more]


def test_small_helpers_agree(folder, tmp_path):
    def printed(wds):
        dataset = (
            wds.WebDataset(f"{folder}/s0.tar", shardshuffle=False).decode(only="cls").rename(cls="cls", keep=False)
        )
        lines, log = io.StringIO(), tmp_path / wds.__name__
        list(
            dataset.compose(wds.info(n=1, every=4, stream=lines, name="x"), wds.info("{cls}", stream=lines)).log_keys(
                log
            )
        )
        return [lines.getvalue(), log.read_text()]

    for make in [
        printed,
        lambda wds: wds.MockDataset({"a": 1}, 3),
        lambda wds: list(wds.repeatedly([([1, 2],), ([3],)], nepochs=5, nsamples=7)),
        lambda wds: list(wds.repeatedly([1, 2], 2)) + list(wds.repeatedly([1, 2], nbatches=3)),
        lambda wds: [
            wds.transform_with((1, 2, 3), [str, None]),
            wds.getfirst({"b": 1}, "a;b"),
            wds.getfirst({}, "a", 4, False),
        ],
        lambda wds: [wds.utils.make_seed(3, -9, 2**40), wds.utils.compute_sample_weights([(1, 2), (4, 1)])],
        lambda wds: [wds.cache.url_to_cache_name(url, 1) for url in ("http://h/a/b/c.tar?x", "pipe:cat a/b.tar")],
        lambda wds: [wds.torch_loads(wds.torch_dumps(torch.ones(2))), wds.numpy_dumps(np.ones(2))],
        lambda wds: wds.FluidWrapper(torch.utils.data.DataLoader(range(5), 2)).map(len),
        lambda wds: [wds.gopen(f"pipe:echo {n}").read() for n in range(2)],
    ]:
        found = same(make)
        assert found["passes"][0] and not found["errors"]


def test_own_commands_hooks_and_caches_agree(folder, tmp_path):
    def own_command(wds):
        pipe = importlib.import_module(f"{wds.__name__}.gopen").Pipe
        options = {"mode": "rb", "shell": True, "env": {"A": "set"}, "cwd": folder}
        with pipe("echo $A s0*; exit 23", ignore_status=[23], **options) as stream:
            return [stream.read()]

    def own_shard_list(wds):
        class OnlyFirst(wds.WebDataset):
            def create_url_iterator(self, args):
                self.append(wds.SimpleShardList(args.urls[:1]))

        return OnlyFirst([f"{folder}/s1.tar", "none.tar"])

    def fails_once(wds):
        (cache := tmp_path / wds.__name__).mkdir()
        url = f"pipe:mkdir {cache}.tried 2>/dev/null && exit 1; cat {folder}/s1.tar"
        return wds.WebDataset(url, wds.ignore_and_continue, cache_dir=str(cache)).to_tuple("cls")

    for make in (own_command, own_shard_list, fails_once):
        found = same(make)
        assert found["passes"][0] and not found["errors"]


def test_lmdb_replays_alike(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("WDS_ALLOW_PICKLE", "1")
    found = same(
        lambda wds: wds.WebDataset(f"{folder}/s{{0..2}}.tar").lmdb_cached(
            str(tmp_path / wds.__name__), 1e7, chunksize=4
        )
    )
    assert found["passes"][0] != found["passes"][1] and len(found["passes"][1]) == sum(SIZES[:3])
    twice = libwds.compat.WebDataset([f"{folder}/s1.tar"] * 2, shardshuffle=False).lmdb_cached(tmp_path / "twice", 1e7)
    assert [len(list(twice)) for _ in range(2)] == [4, 4]


def test_a_pipeline_with_a_length_pickles(folder):
    dataset = (
        libwds.compat.WebDataset(f"{folder}/s1.tar", shardshuffle=False).with_length(2, True).decode("pil").listed(2)
    )
    copy = pickle.loads(pickle.dumps(dataset))
    assert len(copy) == 2 and described(list(copy)) == described(list(dataset))
