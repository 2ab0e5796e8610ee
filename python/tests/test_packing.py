"""`wds pack` and `wds reshard`, with tables from pandas, and interrupted by strace at each of their system calls."""

import itertools
import json
import re
import shutil
import subprocess

import pandas
import pytest
from support import TOOL, run

import libwds as wds


def tool(*arguments, before=()):
    return subprocess.run([*before, TOOL, *map(str, arguments)], capture_output=True, text=True)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def pets(tmp_path):
    for n in range(9):
        (folder := tmp_path / "pets" / ["cat", "dog"][n % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{n}.jpg").write_bytes(wds.encode("jpg", pandas.DataFrame([[n]], dtype="uint8").to_numpy()))
    return tmp_path / "pets"


@pytest.mark.parametrize(
    "save",
    [
        lambda table, path: table.to_csv(path, index=False),
        lambda table, path: table.to_csv(path, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"),
        lambda table, path: table.to_csv(path, index=False, sep="\t", quoting=1),
        lambda table, path: table.to_json(path, orient="records", lines=True),
    ],
)
def test_a_table_from_pandas_is_read_by_the_printed_line(pets, tmp_path, save):
    captions = ['a "cat";\nasleep', "größer, 猫"]
    table = pandas.DataFrame({"file_name": ["cat/0.jpg", "dog/1.jpg"], "text": captions, "score": [0.5, None]})
    save(table, tmp_path / "table")
    done = tool(
        "pack", pets, tmp_path / "s-%d.tar", "--manifest", tmp_path / "table", "--text-column=text", "--no-shuffle"
    )
    samples = run(eval(re.search(r"libwds\..*", done.stdout)[0], {"libwds": wds}))
    assert [(sample["jpg"].shape, sample["txt"], sample["json"]) for sample in samples] == [
        ((1, 1, 3), captions[0], {"score": 0.5}),
        ((1, 1, 3), captions[1], {"score": None}),
    ]


@pytest.mark.parametrize("command", ["pack", "pack over old shards", "pack into its input", "reshard"])
def test_a_run_that_is_stopped_anywhere_goes_on_to_the_same_bytes(pets, tmp_path, command):
    out = pets / "shards" if command == "pack into its input" else tmp_path / "out"
    source = pets
    if command == "reshard":
        tool("pack", pets, (source := tmp_path / "first") / "a-%d.tar", "--max-samples=5")
    arguments = [command.split()[0], source, out / "s-%d.tgz", "--max-samples=3", "--threads=1"]
    if "old" in command:
        tool(*arguments, "--seed=5")
        out.rename(tmp_path / "old")
        arguments.append("--overwrite")

    def start_afresh():
        shutil.rmtree(out, ignore_errors=True)
        if "old" in command:
            shutil.copytree(tmp_path / "old", out)
        return files_in(out)

    inputs, before = files_in(source), start_afresh()
    assert tool(*arguments).returncode == 0
    whole = files_in(out)
    faults = [f"{call}:signal=KILL" for call in ("write", "?link,?linkat", "?rename,?renameat", "?unlink,?unlinkat")]
    stops = kept = 0
    for fault in [*faults, "write:error=ENOSPC"]:
        for nth in itertools.count(1):
            start_afresh()
            stopped = tool(*arguments, before=["strace", "-o/dev/null", f"-einject={fault}:when={nth}"])
            if (left := files_in(out)) == whole:
                if nth > 30 or "KILL" in fault:
                    break
                continue  # Only a message was lost.
            stops += 1
            assert stopped.returncode != 0 and ("KILL" in fault or "No space left" in stopped.stderr), stopped.stderr
            shards = {
                name: (out / name).stat().st_ino for name in left if left[name] == whole.get(name) and ".tgz" in name
            }
            if any(name.endswith(".tgz") and left[name] != before.get(name) for name in left):
                assert json.loads(tool("check", out, "--json").stdout)["problems"][0]["kind"] == "unfinished"
            again = tool(*arguments)
            assert again.returncode == 0 and files_in(out) == whole, (fault, nth, again.stderr)
            assert shards == {name: (out / name).stat().st_ino for name in shards}
            kept += len(shards)
    shutil.rmtree(out)
    assert stops > 25 and kept > 25 and files_in(source) == inputs


def test_an_unfinished_run_is_not_continued_with_other_input(pets, tmp_path):
    arguments = ["pack", pets, tmp_path / "s-%d.tar", "--max-samples=3", "--threads=1"]
    tool(*arguments, before=["strace", "-o/dev/null", "-einject=?link,?linkat:signal=KILL:when=2"])
    assert "flags or input were different" in tool(*arguments, "--seed=1").stderr
    tool("pack", pets, tmp_path / "other/o-%d.tar")
    assert "is an input" in tool("reshard", tmp_path, tmp_path / "other", tmp_path / "s-%d.tar", "--overwrite").stderr
    (pets / "cat/0.jpg").write_bytes((pets / "dog/1.jpg").read_bytes())
    assert "flags or input were different" in tool(*arguments).stderr
    assert tool(*arguments, "--overwrite").returncode == 0 == tool("check", tmp_path).returncode


def test_a_rerun_mends_a_changed_shard_and_starting_afresh_leaves_none_of_the_old_run(pets, tmp_path):
    def interrupted(folder):
        arguments = ["pack", pets, tmp_path / folder / "s-%d.tar", "--threads=1"]
        tool(
            *arguments, "--max-samples=2", before=["strace", "-o/dev/null", "-einject=?link,?linkat:signal=KILL:when=4"]
        )
        return arguments

    arguments = interrupted("cut")
    (tmp_path / "cut/s-0.tar").write_bytes(b"")
    assert "2 of 5" in tool(*arguments, "--max-samples=2").stderr and tool("check", tmp_path / "cut").returncode == 0
    tool(*interrupted("afresh"), "--overwrite")
    tool("pack", pets, tmp_path / "plain/s-%d.tar")
    assert files_in(tmp_path / "afresh") == files_in(tmp_path / "plain")


def test_a_writer_that_an_exception_ends_leaves_its_series_unfinished(tmp_path):
    def write(fail_at):
        with wds.ShardWriter(tmp_path / "new/s-%02d.tar", max_samples=1, overwrite=True) as writer:
            for n in range(30):
                writer.write({"__key__": str(n), "cls": 1 // (n - fail_at)})

    with pytest.raises(ZeroDivisionError):
        write(25)
    shards = wds.Shards(tmp_path / "new/s.index.json")
    with pytest.raises(wds.DataError, match=r"is unfinished.*allow_unfinished\(\)"):
        run(wds.dataset(shards))
    assert len(wds.Loader(wds.dataset(shards.allow_unfinished()))) == 25
    write(-1)
    assert len(wds.Loader(wds.dataset(shards))) == 30


def test_a_run_that_is_killed_twice_leaves_no_temporary_file(pets, tmp_path):
    def pack(folder, *flags, kill_at=None):
        before = ["strace", "-o/dev/null", f"-einject=fsync:signal=KILL:when={kill_at}"] if kill_at else []
        tool("pack", pets, tmp_path / folder / "s-%d.tar", "--max-samples=3", "--threads=1", *flags, before=before)
        return files_in(tmp_path / folder)

    whole = pack("whole")
    for folder, flags in {"again": [], "afresh": ["--seed=1"]}.items():
        assert any(re.search(r"offsets/.*\.part", name) for name in pack(folder, *flags, kill_at=4))
        pack(folder, *flags, kill_at=6)
        assert pack(folder, "--overwrite") == whole
