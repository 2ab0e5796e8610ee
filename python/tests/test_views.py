import collections
import gzip
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support import ALL, keys, ls, run, run_python, write_like_img2dataset

import libwds as wds


@pytest.fixture(scope="module")
def laion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("laion")
    return folder, write_like_img2dataset(folder)


def names(view, **options):
    return [sample["__key__"] for sample in run(wds.dataset(view), **options) if sample["__mask__"]]


def pool_in(folder):
    return wds.Shards(folder).with_table(wds.beside(".parquet"), key="key")


def test_the_output_of_img2dataset_is_filtered_balanced_and_recaptioned_as_it_is(laion, tmp_path):
    folder, rows = laion
    best = [row for row in rows if (row["similarity"] or 0) > 0.3]
    top = pool_in(folder).where(pc.field("similarity") > 0.3)
    assert names(top) == [row["key"] for row in best]
    assert names(pool_in(folder).where(lambda table: table["similarity"].to_numpy() > 0.3)) == names(top)
    assert sorted(names(top, rank=0, world_size=2) + names(top, rank=1, world_size=2)) == sorted(names(top))

    labels = {row["key"]: row["label"] for row in rows}
    counts = collections.Counter(labels[key] for key in names(top.balanced("label")))
    assert counts.total() == len(best) and abs(counts[0] - counts[1]) <= 6

    pq.write_table(pa.table({"key": [best[1]["key"], "x"], "caption": ["new", "y"]}), tmp_path / "captions.parquet")
    better = top.with_table(tmp_path / "captions.parquet", key="key", columns={"txt": "caption"}, missing="keep")
    better.save(tmp_path / "top.view.json")
    for view in (better, tmp_path / "top.view.json", pickle.loads(pickle.dumps(better))):
        loader = wds.Loader(wds.dataset(view).decode().batched(100))
        assert len(loader) == 1 and next(iter(loader))["txt"] == ["old", "new"] + ["old"] * (len(best) - 2)
    assert [line["key"] for line in ls(tmp_path / "top.view.json")] == names(top)
    # A condition finds the table that has its columns.
    assert better.where(pc.field("label") == 1).count() == sum(row["label"] for row in best)


@pytest.mark.parametrize("start", [wds.dataset, wds.global_shuffle])
def test_the_columns_beside_remote_shards_become_fields(laion, serve, tmp_path, start):
    shutil.copytree(laion[0], tmp_path / "laion")
    wds.write_index(tmp_path / "laion")
    shards = wds.Shards(serve(tmp_path) + "/laion/{00000..00002}.tar")
    columns = {"txt": "caption", "cls": "label", "score.json": "similarity"}
    view = shards.with_table(wds.beside(".parquet"), columns=columns, missing="drop")
    found = {s["__key__"]: (s["txt"], s["cls"], s["score.json"]) for s in run(start(view).decode())}
    expected = {row["key"]: (row["caption"], row["label"], row["similarity"]) for row in laion[1]}
    assert found == {key: cells for key, cells in expected.items() if None not in cells}


def test_a_null_beside_a_shard_costs_only_its_own_sample(laion, tmp_path):
    view = pool_in(laion[0]).with_table(wds.beside(".parquet"), columns={"txt": "caption"})
    assert names(view, on_error="skip") == [row["key"] for row in laion[1] if row["caption"]]
    with pytest.raises(wds.DataError, match="'000000003', in .*00000.parquet: its 'caption' is null"):
        names(view)
    with pytest.raises(wds.DataError, match="00000.parquet: its 'caption' is null"):
        view.save(tmp_path / "top.view.json")


def test_a_sample_that_is_kept_without_a_row_has_nulls(laion):
    folder, rows = laion
    flags = {"key": [rows[0]["key"], rows[1]["key"]], "nsfw": [0.9, 0.1], "similarity": [1, 1]}
    flagged = pool_in(folder).with_table(flags, missing="keep")
    assert names(flagged.where(pc.field("nsfw") < 0.5)) == [rows[1]["key"]]
    assert flagged.where(pc.field("nsfw").is_null() | (pc.field("nsfw") < 0.5)).count() == len(rows) - 1
    with pytest.raises(wds.UsageError, match="both have a column for .*similarity"):
        flagged.where(pc.field("similarity") > 0.5).count()


@pytest.mark.parametrize("type", [pl.String, pl.Categorical])
def test_conditions_work_on_the_texts_of_polars(padded, type):
    view = padded.with_table(pl.DataFrame(ROWS, schema_overrides={"text": type}))
    assert names(view.where(pc.field("text") == "02")) == ["002"]
    assert view.where(lambda table: pc.starts_with(table["text"], "0")).count() == 4


def test_cells_must_suit_their_fields(padded):
    table = {"key": [row["key"] for row in ROWS], "real": [1.0, 2, 3, 4], "word": ["cat"] * 4}
    view = padded.with_table(table, columns={"cls": "real", "a.npy": "real"})
    assert [(sample["cls"], sample["a.npy"]) for sample in run(wds.dataset(view).decode())][1] == (2, 2)
    for columns, error in [({"cls": "word"}, "'word' does not suit.*'cat'"), ({"score": "real"}, ".json for a number")]:
        with pytest.raises(wds.DataError, match=f"key '00.*{error}"):
            padded.with_table(table, columns=columns).count()


def test_the_fields_of_a_job_serve_as_a_table(shards, tmp_path):
    def score(batch):
        return {"score.npy": np.float32(batch["cls"]) / 100, "txt": batch["__key__"]}

    wds.jobs.add_fields(shards, tmp_path, score, prepare=lambda samples: samples.fields("cls").decode())
    view = wds.Shards(shards).with_table(wds.Shards(tmp_path), columns=["txt"]).where(pc.field("score.npy") > 0.985)
    assert [sample["txt"] for sample in run(wds.dataset(view))] == [b"99", b"100"]


def test_a_datacomp_subset_chooses_by_uid(laion, tmp_path):
    folder, rows = laion
    halves = sorted((int(row["uid"][:16], 16), int(row["uid"][16:], 16)) for row in rows[::3])
    np.save(tmp_path / "subset.npy", np.array([*halves, (0, 1)], np.dtype("u8,u8")))
    expected = [row["key"] for row in rows[::3]]
    assert names(pool_in(folder).only(np.load(tmp_path / "subset.npy")[:-1])) == expected
    assert names(pool_in(folder).only(tmp_path / "subset.npy", missing="ignore")) == expected
    assert names(pool_in(folder).only([row["uid"] for row in rows[::3]], column="uid")) == expected
    with pytest.raises(wds.DataError, match=f"subset.npy: no sample has the key '{1:032x}'.*ignore"):
        pool_in(folder).only(tmp_path / "subset.npy").count()
    metadata = {"uid": [row["uid"] for row in rows], "clip": [n % 3 == 0 for n in range(len(rows))]}
    assert names(pool_in(folder).with_table(metadata, key="uid", on="uid").where("clip")) == expected


SOME = ["40", "7", "100"]


@pytest.mark.parametrize(
    "given",
    [
        SOME,
        set(SOME),
        iter(SOME),
        np.array(SOME),
        np.array(SOME, "S"),
        pd.Series(SOME, index=[5, 6, 7]),
        pd.Series(SOME, dtype="category"),
        pl.Series(SOME),
        pl.Series(SOME, dtype=pl.Categorical),
        pa.array(["x", *SOME])[1:],
        pa.chunked_array([SOME[:1], [], SOME[1:]], pa.large_string()),
        pa.array(SOME).dictionary_encode(),
    ],
    ids=lambda given: type(given).__name__,
)
def test_keys_come_in_any_container(shards, given):
    assert keys(run(wds.dataset(wds.Shards(shards).only(given)))) == [7, 40, 100]


def test_keys_need_no_pyarrow(shards):
    code = """
        import polars
        print(wds.Shards(sys.argv[1]).only(["3", "4"]).weighted({"3": 2}).without(polars.Series(["4"])).count())
        table = polars.DataFrame({"key": ["1"], "w": [5]})
        print(wds.Shards(sys.argv[1]).with_table(table, missing="drop").weighted("w").count())
        try:
            wds.Shards(sys.argv[1]).with_table("a.parquet")
        except wds.UsageError as error:
            print("pip install pyarrow" in str(error))
    """
    assert run_python(code, shards, before_import="import sys; sys.modules['pyarrow'] = None").split() == [
        "2",
        "5",
        "True",
    ]


def test_every_kind_of_cell_becomes_a_field(shards):
    long = "a text that is longer than twelve bytes"
    cells = {
        "a.txt": (pa.string_view(), long),
        "b.txt": (pa.string_view(), "é"),
        "c.bin": (pa.large_binary(), b"\0\1"),
        "d.bin": (pa.binary(2), b"ab"),
        "e.cls": (pa.int8(), -3),
        "f.cls": (pa.uint32(), 4_000_000_000),
        "g.cls": (pa.bool_(), True),
        "h.json": (pa.float16(), 0.5),
        "i.npy": (pa.list_(pa.float32()), [1.5, 2]),
        "j.npy": (pa.large_list(pa.int16()), []),
        "k.npy": (pa.list_(pa.uint8(), 2), [3, 4]),
    }
    table = pa.table(
        {"key": ["0", "1", "2"]} | {name: pa.array([cell, None, cell], type) for name, (type, cell) in cells.items()}
    )
    view = wds.Shards(shards).with_table(table.slice(1), columns=list(cells), missing="drop")
    (sample,) = run(wds.dataset(view).decode())
    assert sample["__key__"] == "2" and sample["i.npy"].dtype == np.float32
    assert {name: np.asarray(sample[name], object).tolist() for name in cells} == {
        name: cell for name, (_, cell) in cells.items()
    }


ROWS = [{"key": f"{n:03d}", "score": n if n < 2 else n + 0.5, "text": f"0{n}"} for n in range(4)]
CSV = "key,score,text\n" + "".join(f"{row['key']},{row['score']},{row['text']}\n" for row in ROWS)
JSONL = "".join(json.dumps(row) + "\n" for row in ROWS)
FILES = {
    "t.csv": CSV.encode(),
    "T.CSV": b"\xef\xbb\xbf" + CSV.replace("\n", "\r\n\r\n").encode(),
    "t.tsv": CSV.replace(",", "\t").rstrip().encode(),
    "semicolons.csv": CSV.replace("key,score,", "key , score,").replace(",", ";").replace("\n", "\n  \n", 2).encode(),
    "t.csv.gz": gzip.compress(CSV.encode()),
    "t.jsonl": b"\xef\xbb\xbf" + JSONL.replace("\n", "\r\n\n").encode(),
}


@pytest.fixture
def padded(tmp_path):
    with wds.TarWriter(tmp_path / "shards/a.tar") as writer:
        for row in ROWS:
            writer.write({"__key__": row["key"], "cls": 0})
    return wds.Shards(tmp_path / "shards")


@pytest.mark.parametrize("kind", [*FILES, "pattern", "folder", "pandas", "polars", "reader"])
def test_tables_come_in_any_form_and_keep_their_leading_zeros(padded, tmp_path, serve, kind):
    table = pa.Table.from_pylist(ROWS)
    (tmp_path / "parts").mkdir()
    for part in range(2):
        pq.write_table(table.slice(2 * part, 2), tmp_path / f"parts/{part}.parquet")
    if kind in FILES:
        (tmp_path / kind).write_bytes(FILES[kind])
    given = {
        "pattern": [f"{tmp_path}/parts/*.parquet", serve(tmp_path) + "/parts/{0..1}.parquet"],
        "folder": [tmp_path / "parts"],
        "pandas": [table.to_pandas()],
        "polars": [pl.DataFrame(ROWS)],
        "reader": [table.to_reader(1)],
    }.get(kind, [tmp_path / kind, f"{serve(tmp_path)}/{kind}"])
    for one in given:
        view = padded.with_table(one, columns={"txt": "text"}).where(pc.field("score") > 0.5).weighted("score")
        counts = collections.Counter(sample["txt"] for sample in run(wds.dataset(pickle.loads(pickle.dumps(view)))))
        assert counts.total() == 7 and counts[b"01"] == 1 and counts[b"02"] in (2, 3) and counts[b"03"] in (3, 4)


@pytest.mark.parametrize(
    ("columns", "use", "error"),
    [
        ({"key": ["000", "000"]}, None, "the key '000' is repeated; keep one row"),
        ({"key": [0, 1, 2, 3]}, None, "the key 0, which is no text .*'000'.* leading zeros"),
        ({"key": ["0", "1"]}, None, "no row for .*'000'.* look like '0'"),
        ({"id": ["000"]}, None, "no column for 'key'; use its columns id"),
        (
            {},
            lambda view: view.where(pc.field("scor") > 1),
            r"no column for '\(scor > 1\)'; use its columns key, score",
        ),
        ({}, lambda view: view.where(lambda table: table["scor"]), "no column for .*; use its columns key, score"),
        ({}, lambda view: view.balanced("label"), "no column for 'label'; use its columns key, score"),
        ({}, lambda view: view.where(pc.field("score") > "a"), "cannot work out .* types"),
        ({}, lambda view: view.where(pc.field("score") + 1), "one boolean for each row"),
        ({}, lambda view: view.where(lambda table: True), "one boolean for each row"),
        ({}, lambda view: view.where(pc.field("score") > 9), "leaves no sample .* empty"),
        ({}, lambda view: view.weighted("score"), "key '002': its weight is -1, which is negative; give"),
    ],
)
def test_a_mistake_in_a_table_names_the_file_and_the_way_on(padded, tmp_path, columns, use, error):
    good = {"key": [row["key"] for row in ROWS], "score": [1, 2, -1, 4]}
    pq.write_table(pa.table(columns or good), tmp_path / "shards/a.parquet")
    for table in (tmp_path / "shards/a.parquet", wds.beside(".parquet")):
        view = padded.with_table(table)
        with pytest.raises(wds.Error, match=f"parquet.*{error}"):
            len(wds.Loader(wds.dataset(use(view) if use else view)))


def test_other_mistakes_are_refused(padded, tmp_path):
    (tmp_path / "cut.parquet").write_bytes(b"PAR1")
    (tmp_path / "wide.csv").write_bytes(CSV.encode("utf-16"))
    for make, kind, error in [
        (lambda: padded.only([12]), wds.UsageError, "key 12, which is no text"),
        (lambda: padded.only("001"), wds.NotFoundError, "pass a list"),
        (lambda: padded.only(["001"], missing="drop"), wds.UsageError, "error, ignore"),
        (lambda: padded.where(pc.field("a") > 1), wds.UsageError, "with_table"),
        (lambda: padded.with_table(wds.beside(".parquet")), wds.NotFoundError, "a.parquet: there is no such table"),
        (lambda: padded.with_table(tmp_path / "cut.parquet"), wds.DataError, "cut.parquet: the table cannot be read"),
        (lambda: padded.with_table(tmp_path / "wide.csv"), wds.DataError, "wide.csv.*UTF-8"),
        (lambda: padded.with_table(pl.DataFrame(ROWS)).where(pl.col("score") > 1), TypeError, "pyarrow expression"),
        (lambda: padded.with_table(pl.DataFrame(ROWS)).where(lambda table: 1 / 0), ZeroDivisionError, "zero"),
    ]:
        with pytest.raises(kind, match=error):
            make().count()


def test_a_view_is_worked_out_once_and_serves_mixtures_and_a_change_of_size(shards):
    calls = []

    def is_even(table):
        calls.append(len(table))
        return pc.equal(table["rest"], 0)

    pool = wds.Shards(shards).with_table({"key": [str(n) for n in ALL], "rest": [n % 2 for n in ALL]})
    even = pool.where(is_even)
    odd = pool.where(pc.field("rest") == 1).weighted({"1": 3})
    both = wds.mix([wds.dataset(even, shuffle=9), wds.dataset(odd, shuffle=9)], rule="drop").fields("cls").batched(4)
    found, states = [], []
    for rank in range(2):
        loader = wds.Loader(both, rank=rank, world_size=2)
        found += keys(batch for _, batch in zip(range(5), loader, strict=False))
        states.append(loader.state_dict())
    for rank in range(3):
        loader = wds.Loader(both, rank=rank, world_size=3)
        loader.continue_from(states)
        found += keys(loader)
    assert sorted(found) == sorted([*ALL, 1, 1])
    assert wds.IndexedDataset(even)[-2]["__key__"] == "98" and calls == [len(ALL)]
