"""Values come as `json` and NumPy give them."""

import io
import json
import random
import subprocess

import cbor2
import msgpack
import numpy as np
import pytest
import safetensors.torch
import torch
from support import TOOL, ls, run, shard_of

import libwds as wds
import libwds.torch


def random_json(chance, depth=0):
    kind = chance.randrange(8 if depth < 3 else 6)
    if kind == 6:
        return [random_json(chance, depth + 1) for _ in range(chance.randrange(4))]
    if kind == 7:
        return {str(chance.randrange(99)): random_json(chance, depth + 1) for _ in range(chance.choice([0, 3, 9]))}
    whole = chance.choice([-1, 1]) * chance.getrandbits(chance.choice([3, 63, 64, 65, 128, 2048]))
    return [None, True, whole, chance.random() * 10.0 ** chance.randrange(-30, 30), "007 é NaN", 1.0][kind]


def test_json_keeps_its_order_and_its_integers_in_both_directions():
    chance = random.Random(0)
    for _ in range(300):
        value = {"z": random_json(chance), "a": random_json(chance)}
        text = json.dumps(value, indent=chance.choice([None, 1]), ensure_ascii=chance.random() < 0.5)
        assert repr(wds.decode({"json": text.encode()})["json"]) == repr(value)
        assert repr(json.loads(wds.encode("json", value))) == repr(value)


def test_repeated_names_and_huge_numbers_are_read_as_json_reads_them():
    many = ", ".join(f'"{n * 7 % 50}": {n}' for n in range(80))
    for text in '{"b": 1, "a": 2, "b": {"c": 3}}', f"{{{many}}}", "[1e400, -1e400, null, NaN, -0, 1e-400]", "[1e999]":
        assert repr(wds.decode({"json": text.encode()})["json"]) == repr(json.loads(text))


@pytest.mark.parametrize(("field", "library"), [("mp", msgpack), ("cbor", cbor2)])
def test_the_binary_formats_keep_the_order_too(field, library):
    value = {"y": 1, "x": {"w": 2**64 - 1, "h": b"4"}}
    assert repr(wds.decode({field: library.dumps(value)})[field]) == repr(value)
    assert repr(library.loads(wds.encode(field, value))) == repr(value)
    with pytest.raises(wds.UsageError, match="64 bits"):
        wds.encode(field, [{"hash": 2**64}])


def test_pack_keeps_the_order_and_the_integers_of_each_row(tmp_path):
    rows = [
        {"z": 2**127 + 1, "box": {"y": 1, "x": 2.0}, "id": "0012"},
        {"id": "7", "z": -(10**30), "box": [{"w": 1, "h": 2}]},
    ]
    (tmp_path / "a.txt").write_text("a")
    (tmp_path / "rows.jsonl").write_text("\n".join(json.dumps({"path": "a.txt"} | row) for row in rows))
    command = [TOOL, "pack", tmp_path, tmp_path / "out/%d.tar", "--manifest", tmp_path / "rows.jsonl"]
    subprocess.run(command, check=True, capture_output=True)
    read = sorted((sample["json"] for sample in run(wds.dataset(tmp_path / "out").decode())), key=lambda row: row["id"])
    assert repr(read) == repr(rows)
    assert {row["fields"]["json"]["value"]["z"] for row in ls(tmp_path / "out", "--decode=rgb8")} == {
        str(row["z"]) for row in rows
    }


def test_ids_keep_their_zeros_and_make_a_batch(tmp_path):
    ids = ["0012", "1234", "00a2", "+5", "-0"]
    samples = wds.dataset(shard_of(tmp_path, *({"id": own, "user.id": own, "n.id": 7} for own in ids))).decode()
    assert [sample["id"] for sample in run(samples)] == ["0012", 1234, "00a2", "+5", "-0"]
    for pipeline in samples, samples.map(dict):
        (batch,) = run(pipeline.batched(5))
        assert batch["id"] == batch["user.id"] == ids and batch["n.id"].tolist() == [7] * 5


def test_a_csv_table_keeps_the_digits_of_its_ids(tmp_path):
    (tmp_path / "t.csv").write_text(f"key,zip,hash,score\n0,01234,{10**19 + 1},0\n1,99999,5,0.5\n")
    shards = wds.Shards(shard_of(tmp_path, {"cls": 0}, {"cls": 1})).with_table(tmp_path / "t.csv", key="key")
    seen = []
    kept = shards.where(lambda table: seen.extend(table.to_pylist()) or [True] * len(table))
    assert len(run(wds.dataset(kept))) == 2
    assert [(row["zip"], row["hash"], row["score"]) for row in seen] == [
        ("01234", str(10**19 + 1), 0),
        ("99999", "5", 0.5),
    ]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1, 2.5, 3], np.array([1, 2.5, 3])),
        ([0.5, 1], np.array([0.5, 1])),
        ([0, np.float32(0.5), np.int32(2)], np.array([0, 0.5, 2])),
        ([np.array([1, 2]), np.array([1.5, 2])], np.array([[1, 2], [1.5, 2]])),
        ([1, 2**63, -(2**100)], [1, 2**63, -(2**100)]),
    ],
)
def test_a_batch_of_mixed_numbers_loses_none(tmp_path, values, expected):
    samples = wds.dataset(shard_of(tmp_path, *({"cls": n} for n in range(len(values))))).decode()
    (batch,) = run(samples.map(lambda sample: {"x": values[sample["cls"]]}).batched(5))
    assert repr(batch["x"]) == repr(expected)


def test_padded_arrays_become_real_too_but_pictures_of_two_types_are_an_error(tmp_path):
    samples = wds.dataset(shard_of(tmp_path, {"npy": np.array([1])}, {"npy": np.array([0.5, 2])})).decode()
    assert run(samples.batched(2, padding=wds.Padding("npy")))[0]["npy"].tolist() == [[1, 0], [0.5, 2]]
    samples = wds.dataset(shard_of(tmp_path, {"npy": np.ones(2, np.uint8)}, {"npy": np.ones(2, np.float32)})).decode()
    with pytest.raises(wds.DataError, match="convert them to one type"):
        run(samples.batched(2))


RECORDS = [
    "u2,>u2,i8",
    [("größe", "<f4", (2, 3)), ("it's", [("name", "U3"), ("when", "M8[s]")])],
    [(("a title", "名前"), "S2")],
    np.dtype("u1,f8", align=True),
]


@pytest.mark.parametrize(
    "dtype", [*"?bBhHiIlLefdgFDG", ">c8", "U3", ">U2", "S4", "V3", "M8[D]", ">m8[25ms]", *RECORDS], ids=str
)
@pytest.mark.filterwarnings("ignore:Stored array in format")
def test_an_array_of_any_type_is_what_numpy_loads(dtype):
    dtype = np.dtype(dtype)
    letters = (np.arange(6 * dtype.itemsize) % 4 == 1) * np.arange(6 * dtype.itemsize) % 2
    matrix = np.frombuffer(letters.astype(np.uint8).tobytes(), dtype).reshape(2, 3)
    if dtype.kind in "fc":  # Such bytes may be no number.
        matrix = (np.arange(6).reshape(2, 3) * (1 + 2j if dtype.kind == "c" else 0.5)).astype(dtype)
    for array in matrix, np.asfortranarray(matrix), matrix[1, 2, ...], matrix[:0]:
        np.savez_compressed(several := io.BytesIO(), a=array)
        np.save(one := io.BytesIO(), array)
        read = wds.decode({"npy": one.getvalue(), "npz": several.getvalue()})
        written = (
            np.load(io.BytesIO(wds.encode("npy", array))),
            np.load(io.BytesIO(wds.encode("npz", {"a": array})))["a"],
        )
        for own in read["npy"], read["npz"]["a"], *written:
            assert own.dtype.type is dtype.type and own.dtype.newbyteorder("=") == dtype.newbyteorder("=")
            assert np.array_equal(own, array) and own.flags.writeable
        with pytest.raises(wds.DataError, match="truncated"):
            wds.decode({"npy": one.getvalue()[:-1]})


def test_such_arrays_reach_a_trainer_and_objects_are_refused(tmp_path):
    sample = {
        "u.npy": np.uint64([2**63]),
        "c.npy": np.complex64([1j]),
        "t.npy": np.array(["a"]),
        "g.npy": np.ones(1, "g"),
    }
    shard = shard_of(tmp_path, sample, sample | {"t.npy": np.array(["cat"])})
    for samples in wds.dataset(shard).decode(), wds.dataset(shard).decode().map(dict):
        (batch,) = wds.torch.Loader(samples.batched(2))
        assert (batch["u.npy"].dtype, batch["c.npy"].tolist()) == (torch.uint64, [[1j], [1j]])
        assert [row.tolist() for row in batch["t.npy"]] == [["a"], ["cat"]]
    assert ls(shard, "--decode=rgb8")[1]["fields"]["t.npy"]["dtype"] == "'<U3'"
    with pytest.raises(wds.UsageError, match="pickle"):
        wds.encode("npy", np.array([{}]))


def test_complex_tensors_decode_and_a_conjugated_view_is_refused():
    tensor = torch.tensor([1 + 2j])
    torch.save(tensor, plain := io.BytesIO())
    read = wds.decode({"pth": plain.getvalue(), "safetensors": safetensors.torch.save({"a": tensor})}, wds.tensors())
    assert read["pth"].tolist() == read["safetensors"]["a"].tolist() == [1 + 2j]
    torch.save(tensor.conj(), view := io.BytesIO())
    with pytest.raises(wds.DataError, match="conjugated"):
        wds.decode({"pth": view.getvalue()}, wds.tensors())
