"""Copies to a device. The device "meta" takes the same path as a GPU, but for its streams."""

import collections
import dataclasses
import subprocess
import sys
import time
import types
import weakref

import numpy as np
import pytest
import torch
import transformers

import libwds as wds
from libwds.torch._devices import DeviceCopier


@pytest.mark.parametrize("prefetch", [1, 2, 32])
@pytest.mark.parametrize("last", ["batched", "map", "to_tuple", "samples"])
def test_few_batches_wait_on_the_device(shards, monkeypatch, last, prefetch):
    held, copy = weakref.WeakSet(), DeviceCopier._copy_value

    def copy_and_note(self, value):
        copied = copy(self, value)
        if getattr(copied, "dtype", None) == torch.float32:
            held.add(copied)
        return copied

    monkeypatch.setattr(DeviceCopier, "_copy_value", copy_and_note)
    samples = wds.dataset(shards).map(lambda sample: {"x": np.zeros(2, np.float32)})
    batches = samples.batched(2)
    pipeline = {"batched": batches, "map": batches.map(dict), "to_tuple": batches.to_tuple("x"), "samples": samples}[
        last
    ]
    counts = []
    for _ in wds.torch.Loader(pipeline, device="meta", threads=32, prefetch=prefetch):
        time.sleep(0.002)
        counts.append(len(held))
    assert 1 <= max(counts) <= prefetch + 4


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    value: object
    note: str = dataclasses.field(default="kept", init=False)


Pair = collections.namedtuple("Pair", ["value", "note"])
CONTAINERS = {
    "UserDict": (lambda x: collections.UserDict(value=x), lambda c: c["value"]),
    "OrderedDict": (lambda x: collections.OrderedDict(value=x), lambda c: c["value"]),
    "defaultdict": (lambda x: collections.defaultdict(list, value=x), lambda c: c["value"]),
    "read-only mapping": (lambda x: types.MappingProxyType({"value": x}), lambda c: c["value"]),
    "a tokenizer's result": (lambda x: transformers.BatchEncoding({"value": x}), lambda c: c.value),
    "a model's output": (lambda x: transformers.modeling_outputs.BaseModelOutput(x), lambda c: c.last_hidden_state),
    "dataclass": (Frozen, lambda c: c.note == "kept" and c.value),
    "namedtuple": (lambda x: Pair(x, "kept"), lambda c: c.value),
    "deque": (lambda x: collections.deque([b"", x]), lambda c: c[1]),
    "UserList": (lambda x: collections.UserList([x]), lambda c: c[0]),
    "PackedSequence": (lambda x: torch.nn.utils.rnn.pack_sequence([x]), lambda c: c.batch_sizes.is_cpu and c.data),
}


@pytest.mark.parametrize("kind", CONTAINERS)
def test_tensors_move_inside_any_container_which_keeps_its_type(shards, kind):
    wrap, unwrap = CONTAINERS[kind]
    given = wrap(torch.ones(3))
    batch = next(iter(wds.torch.Loader(wds.dataset(shards).batched(2, lambda rows: {"inner": [given]}), device="meta")))
    (moved,) = batch["inner"]
    assert type(moved) is type(given) and unwrap(moved).is_meta and unwrap(given).is_cpu


def test_the_device_is_bound_when_an_epoch_starts(shards, monkeypatch):
    bound = []
    monkeypatch.setattr(DeviceCopier, "bind", lambda self: bound.append(self))
    loader = wds.torch.Loader(wds.dataset(shards).fields("cls").decode().batched(50), device="meta")
    loader.load_state_dict(loader.state_dict())
    assert (len(loader), len(bound)) == (3, 0)
    assert (len([*loader, *loader]), len(bound)) == (6, 2)


def test_the_cuda_check_passes_on_the_device_that_is_here(photos, tmp_path):
    for sample in wds.Loader(wds.dataset(photos).slice(5)):
        (tmp_path / f"{sample['__key__']}.JPEG").write_bytes(sample["jpg"])
    device = "cuda" if torch.cuda.is_available() else "cpu"
    command = [sys.executable, "-m", "libwds.torch.check_cuda", tmp_path, "--device", device, "--seconds", "0.1"]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0 and checked.stdout.count("ok: ") >= 4, checked.stdout + checked.stderr
    assert "1 threads" in checked.stdout and "waits for data" in checked.stdout


def test_the_checks_model_is_a_resnet_50():
    from torchvision.models import resnet50

    from libwds.torch.check_cuda._resnet import resnet50 as ours

    assert sorted(each.shape for each in ours().parameters()) == sorted(each.shape for each in resnet50().parameters())
