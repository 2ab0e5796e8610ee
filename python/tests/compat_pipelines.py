"""Seeded random pipelines that can be built with webdataset and with libwds.compat, and a way to compare results."""

import io
import json
import random
import tarfile
import traceback
import warnings

import numpy as np
import torch
from PIL import Image

SIZES = [9, 2, 14, 5, 1, 7]


def write_shards(folder, wds):
    """Shards of unequal size, of which one is gzipped. Some samples lack a field, or have one that is damaged."""
    pixels = np.random.default_rng(0)
    number = 0
    for shard, size in enumerate(SIZES):
        with wds.TarWriter(str(folder / f"s{shard}.tar"), compress=shard == 3) as writer:
            for n in range(number, number := number + size):
                sample = {
                    "__key__": f"d{n % 2}/{n}",
                    "cls": n,
                    "txt": f"größe {n}",
                    "json": b"{broken" if n == 20 else {"n": n, "half": n / 2},
                    "meta.json.gz": [n],
                    "npy": np.full(2, n, np.int16),
                    "png" if n % 5 else "JPG": pixels.integers(0, 256, (4, 6, 3), np.uint8),
                    "bin": bytes([n]),
                }
                writer.write(sample | ({"more.txt": "x"} if n % 13 == 12 else {}))
    (folder / "empty.tar").touch()
    return folder


def tar_of(files):
    """A tar from Python's own writer. Each file is a name and bytes, or a `TarInfo`."""
    with tarfile.open(fileobj=(data := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as tar:
        for file in files:
            if isinstance(file, tarfile.TarInfo):
                tar.addfile(file)
                continue
            info = tarfile.TarInfo(file[0])
            info.size = len(file[1])
            tar.addfile(info, io.BytesIO(file[1]))
    return data.getvalue()


def described(value):
    """Plain data that is equal only for values of equal type and content."""
    kind = type(value).__name__
    if isinstance(value, dict):
        return [kind, sorted([repr(name), described(entry)] for name, entry in value.items())]
    if isinstance(value, list | tuple):
        return [kind, [described(entry) for entry in value]]
    if isinstance(value, Image.Image):
        return [kind, value.mode, list(value.size), value.tobytes().hex()]
    if isinstance(value, np.ndarray | torch.Tensor):
        content = described(value.tolist()) if value.dtype == object else value.tolist()
        return [kind, str(value.dtype), list(value.shape), content]
    return [kind, repr(value)]


def kind_of(error):
    """The first of the error's classes that libwds has not added."""
    return next(
        kind.__name__
        for kind in type(error).__mro__
        if kind.__module__.split(".")[0] != "libwds" or kind.__name__ == "DecodingError"
    )


def outcome(make, seed=0, passes=2):
    """The length of `make()`, and for each pass its items and the kind of error that ended it."""
    random.seed(seed)
    torch.manual_seed(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            dataset = make()
        except Exception as error:
            return {"refused": kind_of(error)}
        found = {"length": len(dataset) if hasattr(dataset, "__len__") else None, "passes": [], "errors": []}
        for _ in range(passes):
            found["passes"].append(items := [])
            try:
                items.extend(described(item) for item in iter(dataset))
            except Exception as error:
                found["errors"].append(kind_of(error))
                traceback.clear_frames(error.__traceback__)  # A DataLoader that the collector ends takes seconds.
    return found


def number_in(item):
    """A number that depends on any item's content."""
    return sum(json.dumps(described(item)).encode())


def sometimes_fails(value):
    if number_in(value) % 9 == 0:
        raise KeyError("on purpose")
    return value


def sometimes_none(item):
    return None if number_in(item) % 4 == 0 else item


def twice(items):
    for item in items:
        yield from [item, item]


def every_nth(items, n):
    return (item for index, item in enumerate(items) if index % n == 0)


class RandomPipeline:
    """Most of its pipelines are sound. The others misuse a stage, which must fail in the same way in both packages."""

    def __init__(self, wds, seed, folder, workers=None):
        self.wds, self.folder, self.workers = wds, folder, workers
        self.random = random.Random(seed)
        self.choice = self.random.choice

    def chance(self, probability):
        return self.random.random() < probability

    def handler(self):
        wds = self.wds
        return self.choice([wds.reraise_exception, wds.ignore_and_stop, *[wds.ignore_and_continue] * 4])

    def build(self):
        wds = self.wds
        if self.chance(0.15):
            parts, longest = [self.source() for _ in range(self.choice([2, 3]))], self.chance(0.5)
            weights = self.choice([None, [self.choice([1, 2, 5]) for _ in parts]])
            mixed = self.choice([wds.RoundRobin(parts, longest), wds.RandomMix(parts, weights, longest)])
            dataset = wds.FluidWrapper(mixed)
        else:
            dataset = self.source()
        dataset = self.limited(self.with_stages(dataset))
        if self.workers is None:
            return dataset
        loader = wds.WebLoader(dataset, batch_size=None, num_workers=self.workers)
        return self.limited(loader.shuffle(4, seed=1) if self.chance(0.3) else loader)

    def urls(self):
        folder = self.folder
        lists = [f"{folder}/s{{0..5}}.tar", f"{folder}/s{{5..2}}.tar::file://{folder}/s{{0,1}}.tar"]
        lists += [[f"{folder}/s{n}.tar" for n in (2, 0, 3, 1)], f"pipe:cat {folder}/s{{0..3}}.tar"]
        return self.choice([*lists, *lists, f"{folder}/s{{0,9,2,1}}.tar", f"{folder}/{{s0,s1,empty,s3}}.tar"])

    def source(self):
        wds, seed = self.wds, self.random.randrange(99)
        reading = {"handler": self.handler()}
        if self.chance(0.2):
            reading["select_files"] = lambda name: not name.endswith("npy")
        if self.chance(0.2):
            reading["rename_files"] = lambda name: (
                name.replace("d1/", "e.").replace(".more", "") if seed % 4 == 0 else name.upper()
            )
        if self.chance(0.5):
            return wds.WebDataset(
                self.urls(),
                shardshuffle=self.choice([False, None, True, 3]),
                detshuffle=self.chance(0.5),
                seed=seed,
                nodesplitter=self.choice([wds.single_node_only, None, *[wds.split_by_node] * 4]),
                empty_check=self.chance(0.5),
                **reading,
            )
        if self.chance(0.3):
            shards = wds.ResampledShards(self.urls(), nshards=3, seed=seed, deterministic=True)
        else:
            shards = wds.SimpleShardList(self.urls(), self.choice([None, seed]))
        splits = [wds.detshuffle(4, 2, seed), wds.split_by_node, wds.split_by_worker, wds.non_empty]
        stages = [stage if self.chance(0.7) else None for stage in splits]
        return wds.FluidWrapper(wds.DataPipeline(shards, *stages, [wds.tarfile_to_samples(**reading)]))

    def add(self, dataset, name, *arguments, **keywords):
        """Adds a filter as a method or as a stage."""
        as_stage = hasattr(self.wds.filters, name) and (self.chance(0.5) or not hasattr(dataset, name))
        if as_stage:
            return dataset.compose(getattr(self.wds.filters, name)(*arguments, **keywords))
        return getattr(dataset, name)(*arguments, **keywords)

    def with_stages(self, dataset):
        steps = [self.decoding, self.on_dicts, self.to_tuples, self.batching]
        for step in steps if self.chance(0.9) else self.random.sample(steps, 3):
            for each in (self.on_anything, step):
                dataset = each(dataset) if self.chance(0.6) else dataset
        return dataset

    def one_of(self, dataset, *calls):
        name, arguments, keywords = self.choice(calls)
        return self.add(dataset, name, *arguments, **keywords)

    def on_anything(self, dataset):
        size = self.choice([0, 1, 5, 100])
        return (
            self.one_of(
                dataset,
                ("shuffle", [size], {"seed": size, "initial": self.choice([1, 3, 100])}),
                ("detshuffle", [size + 1], {"seed": 3}),
                ("select", [lambda item: number_in(item) % 3], {}),
                ("map", [sometimes_none], {}),
                ("map", [sometimes_fails], {"handler": self.handler()}),
                ("rsample", [0.8], {}),
                ("slice", self.choice([[11], [2, None, 2]]), {}),
                ("mcached", [], {}),
            )
            if self.chance(0.85)
            else dataset.compose(self.choice([twice, self.wds.pipelinefilter(every_nth)(2)]))
        )

    def decoding(self, dataset):
        spec = self.choice(sorted(self.wds.autodecode.imagespecs))
        own = self.wds.handle_extension("META.json txt", len)
        options = {"handler": self.handler()}
        return self.one_of(
            dataset,
            ("decode", [], options),
            *[("decode", [spec], options)] * 3,
            ("decode", [own, self.wds.imagehandler(spec, ["png"])], options),
            ("decode", [spec], options | {"only": "cls png jpg", "partial": True}),
            ("decode", [], options | {"pre": [], "post": [own]}),
            (
                "xdecode",
                [("*.cls", lambda stream: int(stream.read())), ("*.npy", False)],
                {"must_decode": self.chance(0.2)},
            ),
        )

    def on_dicts(self, dataset):
        options = {"handler": self.handler()}
        return self.one_of(
            dataset,
            ("rename", [], options | {"png": "png;jpg", "keep": True}),
            ("rename", [], options | {"png": ["jpg", "png"], "cls": "cls", "txt": "more.txt;txt", "keep": False}),
            ("rename", [], options | {"extra": "more.txt"}),
            ("map_dict", [], options | {"cls": sometimes_fails, "txt": len}),
            ("map_dict", [], options | {"png": number_in}),
            ("map", [lambda sample: {"__key__": "new", "cls": 1.5, "png": True, "txt": None}], {}),
            ("associate", [self.choice([{"d0/2": {"cls": -1}}, lambda key: {"size": len(key)}])], {}),
            ("rename_keys", [("png", "*g"), ("cls", "cls")], {"txt": "*txt", "duplicate_is_error": self.chance(0.3)}),
            ("rename_keys", [], {"text": "*.txt", "must_match": self.chance(0.2), "keep_unselected": True}),
        )

    def to_tuples(self, dataset):
        dataset = self.one_of(
            dataset,
            ("to_tuple", ["png;jpg cls txt"], {"handler": self.handler()}),
            ("to_tuple", ["__key__", ["png", "jpg"], "cls"], {"handler": self.handler()}),
            ("to_tuple", ["cls", "more.txt"], {"missing_is_error": False, "none_is_error": self.chance(0.2)}),
            ("extract_keys", ["*.png;*.jpg", "cls"], {}),
            ("extract_keys", ["*.txt", "npy"], {"duplicate_is_error": self.chance(0.3), "ignore_missing": True}),
        )
        if self.chance(0.4):
            return self.add(
                dataset, "map_tuple", None, sometimes_fails, *[number_in] * self.choice([0, 3]), handler=self.handler()
            )
        return dataset

    def batching(self, dataset):
        size, partial = self.choice([1, 3, 4]), self.chance(0.6)
        if self.chance(0.25):
            dataset = dataset.listed(size, partial)
            return self.add(dataset, "unlisted") if self.chance(0.5) else dataset
        options = self.choice([{}, {}, {}, {"collation_fn": None}, {"collation_fn": number_in}])
        dataset = self.add(dataset, "batched", size, partial=partial, **options)
        return self.add(dataset, "unbatched") if self.chance(0.3) else dataset

    def limited(self, dataset):
        choices = [lambda: dataset] * 4 + [lambda: dataset.with_epoch(self.choice([2, 25])), lambda: dataset.repeat(2)]
        dataset = self.choice([*choices, lambda: dataset.repeat(self.choice([-1, 1, 3]), 7)])()
        return dataset.with_length(17) if self.chance(0.2) else dataset
