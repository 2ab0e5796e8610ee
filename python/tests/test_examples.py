import os
import re
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from support import ROOT, children, ffmpeg, finish, run_python, shard_of, torchrun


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


@pytest.mark.parametrize(
    "page", ["README.md", *(f"docs/{name}.md" for name in ("python", "from-python", "long-runs", "augmentation"))]
)
def test_the_manuals_examples_run(page, tmp_path):
    """The blocks of a page run as one script on one rank, in a folder with a few shards."""
    (tmp_path / "page.py").write_text(blocks_of(page))
    (tmp_path / "shards").mkdir()
    code = """
        import logging, runpy, warnings
        import numpy as np, torch

        with wds.ShardWriter("shards/train-%06d.tar", max_samples=20) as writer:
            for n in range(60):
                picture = np.full((40, 50, 3), n, np.uint8)
                writer.write({"__key__": str(n), "jpg": picture, "cls": n % 10, "txt": "a cat"})
        warnings.simplefilter("ignore")  # The frameworks remark on this small machine and on each other.
        logging.disable(logging.INFO)
        model = torch.nn.Sequential(torch.nn.AdaptiveAvgPool2d(1), torch.nn.Flatten(), torch.nn.Linear(3, 10))
        runpy.run_path("page.py", {"model": model, "optimizer": torch.optim.SGD(model.parameters(), 0.1)}, "__main__")
        if torch.distributed.is_initialized():
            torch.distributed.destroy_process_group()
    """
    launcher = {
        "RANK": "0",
        "WORLD_SIZE": "1",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": "0",
        "GLOO_SOCKET_IFNAME": "lo",
    }
    run_python(code, cwd=tmp_path, env=os.environ | launcher)
