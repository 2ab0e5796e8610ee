"""Programs that were written for webdataset, run unchanged."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from support import run_python

import libwds as wds


@pytest.fixture(scope="module")
def captioned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("captioned")
    with wds.ShardWriter(folder / "%d.tar", max_samples=6) as writer:
        for n in range(24):
            writer.write(
                {"__key__": str(n), "jpg": np.full((20, 24, 3), 10 * n, np.uint8), "txt": f"grey {n}", "cls": n}
            )
    return folder


def test_open_clip_trains_through_install(captioned, tmp_path):
    sizes = {"width": 64, "layers": 1}
    model = {
        "embed_dim": 8,
        "vision_cfg": sizes | {"image_size": 16, "patch_size": 8},
        "text_cfg": sizes | {"heads": 1},
    }
    (tmp_path / "open_clip_config.json").write_text(json.dumps({"model_cfg": model}))
    data = f"{captioned}/{{0..3}}.tar"
    flags = f"""--model local-dir:{tmp_path} --train-data {data} --train-num-samples 24
        --val-data {data} --val-num-samples 24
        --batch-size 4 --workers 2 --epochs 2 --warmup 1 --precision fp32 --device cpu --log-every-n-steps 1
        --logs {tmp_path} --name run"""
    # webdataset 1.0.2 itself fails this with a KeyError at the end of the first shard.
    command = [sys.executable, "-m", "libwds.compat", "-m", "open_clip_train.main", *flags.split()]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"HF_HUB_OFFLINE": "1"})
    assert done.returncode == 0, done.stderr
    assert (
        len(re.findall(r"Train Epoch: \d .* Loss: \d", done.stderr)) == 12
        and "Handling webdataset error" not in done.stderr
    )
    results = [json.loads(line) for line in (tmp_path / "run/checkpoints/results.jsonl").read_text().splitlines()]
    assert [result["num_samples"] for result in results] == [24, 24]


def test_timm_reads_the_same_through_install(captioned):
    code = """
        import logging, warnings
        warnings.simplefilter("ignore")
        logging.disable()
        if sys.argv[2] == "ours":
            import libwds.compat
            libwds.compat.install()
        from timm.data.readers import reader_wds
        reader = reader_wds.ReaderWds(sys.argv[1], split="{0..3}.tar|24", is_training=True, batch_size=5)
        print(reader_wds.wds.__name__, [(label, image.getpixel((0, 0))) for image, label in reader])
    """
    theirs, ours = (run_python(code, captioned, which) for which in ("theirs", "ours"))
    assert ours == theirs.replace("webdataset", "libwds.compat") != theirs and ours.count("))") == 25


def test_install_reaches_spawned_workers_and_comes_before_the_import(captioned, tmp_path):
    (tmp_path / "stages.py").write_text(
        "import webdataset\nfrom webdataset.gopen import gopen\nimport webdataset.multi\n"
        "def package(sample):\n    return f'{webdataset.__name__} {gopen.__module__}'\n"
    )
    code = """
        import libwds.compat
        libwds.compat.install()
        import stages, webdataset
        data = webdataset.WebDataset(sys.argv[1], shardshuffle=False).map(stages.package)
        print(*set(webdataset.WebLoader(data, batch_size=None, num_workers=1, multiprocessing_context="spawn")))
        # torch does not wait for its queue's thread. If that ends during the exit, Python warns of a semaphore.
        import threading
        for thread in threading.enumerate():
            if thread.name == "QueueFeederThread":
                thread.join(10)
    """
    assert run_python(code, f"{captioned}/", cwd=tmp_path) == "libwds.compat libwds.compat.gopen\n"
    import webdataset  # noqa: F401

    import libwds.compat

    with pytest.raises(wds.UsageError, match="before you import"):
        libwds.compat.install()


def test_it_needs_neither_torch_nor_webdataset(captioned):
    code = """
        sys.modules.update(torch=None, webdataset=None, yaml=None, PIL=None, braceexpand=None)
        import libwds.compat as c
        (labels,), = c.WebDataset(sys.argv[1] + "/{0..3}.tar", shardshuffle=False).decode().to_tuple("cls").batched(99)
        print(labels.sum())
    """
    assert run_python(code, captioned) == "276\n"
