import os
import re
import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import ROOT, children, ffmpeg, finish, run_python, shard_of, start_python, torchrun, write_like_img2dataset

import libwds as wds


def test_a_killed_run_ends_with_the_parameters_of_an_undisturbed_one(photos, tmp_path):
    def start(*flags):
        return torchrun(ROOT / "examples/train.py", photos, "--split=shards", "--batch=4", "--epochs=20", *flags)

    def outcome(process):
        (steps, digest), other = re.findall(r"(\d+) steps, parameter hash (\w+)", finish(process))
        assert other == (steps, digest)
        return int(steps), digest

    checkpoint = tmp_path / "run.pt"
    saving = ["--checkpoint", checkpoint, "--save-every=13"]
    killed = start(*saving)
    while not checkpoint.exists():
        assert killed.poll() is None, killed.stderr.read()
        time.sleep(0.005)
    for rank in children(killed.pid):
        os.kill(rank, signal.SIGKILL)
    killed.communicate()
    resumed, undisturbed = outcome(start(*saving)), outcome(start("--test", photos))
    assert 0 < resumed[0] < undisturbed[0] and resumed[1] == undisturbed[1]


def test_the_example_of_curation_keeps_the_best_and_learns_their_new_captions(tmp_path):
    output = finish(torchrun(ROOT / "examples/curate.py", tmp_path))
    assert "kept 600 of 2000" in output
    assert re.findall(r"(\d+) steps in each epoch, accuracy (.*)", output) == [("19", "1.00")] * 2


def labelled_media(example, label, folder):
    if example == "segmentation":
        mask = np.uint8(np.arange(80)[None].repeat(60, 0) < 20 + 30 * label)
        return {"jpg": np.dstack([255 * mask] * 3), "seg.png": mask}
    if example == "speech":
        return {"m4a": ffmpeg(folder / "a.m4a", f"-f lavfi -i sine=f={300 + 900 * label}:d={1 + label}"), "cls": label}
    return {"mp4": ffmpeg(folder / "a.mp4", f"-f lavfi -i color={('red', 'blue')[label]}:s=48x32:d=2"), "cls": label}


@pytest.mark.parametrize("example", ["segmentation", "speech", "clips"])
def test_the_examples_for_other_media_learn(example, tmp_path):
    shard = shard_of(tmp_path, *[labelled_media(example, label, tmp_path) for label in (0, 1)] * 40)
    command = [sys.executable, ROOT / f"examples/{example}.py", shard, "--classes=2"]
    assert float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]) > 0.95


@pytest.mark.parametrize("example", ["vision_language", "robot"])
def test_the_examples_with_many_parts_learn_from_their_own_data(example, tmp_path):
    command = [sys.executable, ROOT / f"examples/{example}.py", tmp_path / "data"]
    assert float(subprocess.run(command, check=True, capture_output=True).stdout.split()[-1]) < 0.05


def blocks_of(page):
    blocks = re.findall(r"^```python\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    assert blocks
    return "\n".join(blocks)


def test_the_examples_of_the_page_on_media_run(tmp_path):
    scene = labelled_media("segmentation", 0, tmp_path) | {"depth.png": np.ones((30, 40), np.uint16)}
    for folder, sample in [("scenes", scene), ("videos", labelled_media("clips", 0, tmp_path))]:
        (tmp_path / folder).mkdir()
        shard_of(tmp_path / folder, *[sample] * 4)
    run_python(blocks_of("docs/media.md"), cwd=tmp_path)


def test_the_examples_of_packing_and_windows_run(tmp_path):
    picture = np.zeros((40, 90, 3), np.uint8)
    episode = {
        "top.mp4": ffmpeg(tmp_path / "a.mp4", "-f lavfi -i color=s=48x32:r=30:d=4"),
        "wrist.mp4": ffmpeg(tmp_path / "a.mp4", "-f lavfi -i color=s=32x32:r=10:d=4"),
        "flac": ffmpeg(tmp_path / "a.flac", "-f lavfi -i sine=d=4"),
        "action.npy": np.zeros((120, 7)),
        "json": {"segments": [{"start": 1, "end": 2.5, "text": "Open it."}]},
    }
    for folder, samples in [
        ("chats", [{"txt": "a cat"}, {"txt": "two", "0.jpg": picture, "1.png": picture}] * 9),
        ("episodes", [episode] * 2),
    ]:
        (tmp_path / folder).mkdir()
        shard_of(tmp_path / folder, *samples)
    finish(start_python(blocks_of("docs/packing.md") + blocks_of("docs/windows.md"), cwd=tmp_path))


@pytest.mark.parametrize("page", ["views", "jobs"])
def test_the_examples_of_views_and_jobs_run(page, tmp_path):
    rows = write_like_img2dataset(tmp_path / "laion")
    keys, uids = ([row[column] for row in rows] for column in ("key", "uid"))
    pq.write_table(pa.table({"key": keys[:9], "caption": ["new"] * 9}), tmp_path / "captions.parquet")
    pq.write_table(pa.table({"uid": uids, "clip_score": np.linspace(0, 1, len(uids))}), tmp_path / "metadata.parquet")
    np.save(tmp_path / "subset.npy", np.array([(int(uids[0][:16], 16), int(uids[0][16:], 16))], "u8,u8"))
    wds.jobs.add_fields(tmp_path / "laion", tmp_path / "recaptions", lambda batch: {"txt": batch["__key__"]})
    reads_all = """
for view in [value for value in globals().values() if isinstance(value, wds.Shards)]:
    assert sum(1 for _ in wds.Loader(wds.dataset(view))) == view.count() > 0
"""
    finish(start_python(blocks_of(f"docs/{page}.md") + reads_all, cwd=tmp_path))


def script_of(page, folder):
    """Writes the blocks of a page as one script, and beside it the model and the shards that they take as given."""
    (folder / "page.py").write_text(blocks_of(page))
    everything = ("jpg", "cls", "txt")
    datasets = dict.fromkeys(["shards", "val", "web", "books"], everything) | {"images": ["jpg"], "captions": ["txt"]}
    for name, fields in datasets.items():
        (folder / name).mkdir()
        with wds.ShardWriter(f"{folder}/{name}/train-%06d.tar", max_samples=20) as writer:
            for n in range(59 if name == "val" else 60):  # Two ranks need padding for 59.
                sample = {"jpg": np.full((40, 50, 3), n, np.uint8), "cls": n % 10, "txt": "a cat"}
                writer.write({"__key__": str(n)} | {field: sample[field] for field in fields})
    code = """
        import logging, runpy, warnings
        import torch

        warnings.simplefilter("ignore")  # The frameworks remark on this small machine and on each other.
        logging.disable(logging.INFO)
        model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 10))
        runpy.run_path("page.py", {"model": model, "optimizer": torch.optim.SGD(model.parameters(), 0.1)}, "__main__")
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
    """
    (folder / "main.py").write_text(textwrap.dedent(code))
    return folder / "main.py"


def test_the_examples_of_distributed_training_run_on_two_ranks(tmp_path):
    finish(torchrun(script_of("docs/distributed.md", tmp_path), cwd=tmp_path))


def test_the_examples_of_the_frameworks_run(tmp_path):
    command = [sys.executable, script_of("docs/frameworks.md", tmp_path)]
    ran = subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"HF_HUB_OFFLINE": "1"}, capture_output=True, text=True
    )
    assert ran.returncode == 0, ran.stderr


PAGES = ["python", "from-python", "long-runs", "augmentation", "stages", "distributed", "gpus"]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_the_manuals_examples_run(page, tmp_path):
    """The blocks of a page run as one script on one rank."""
    launcher = {
        "RANK": "0",
        "WORLD_SIZE": "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    run_python(script_of(page, tmp_path).read_text(), cwd=tmp_path, env=os.environ | launcher)
