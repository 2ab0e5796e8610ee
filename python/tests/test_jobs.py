import collections
import hashlib
import json
import os
import pathlib
import re
import shutil
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from support import ALL, PROGRAMS, SIZES, files_in, finish, keys, run, torchrun

import libwds as wds

KINDS = ["add_fields", "reshard"]
KEPT = [n for n in ALL if n not in (3, 50)]


def start(kind, shards, output, log, variables=None):
    command = [sys.executable, PROGRAMS / "jobs.py", kind, shards, output, log]
    return subprocess.Popen(
        command, env=os.environ | (variables or {}), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def logged(log):
    """The keys that were worked on, each with its process."""
    return [tuple(map(int, line.split())) for line in log.read_text().splitlines()]


@pytest.fixture(scope="module")
def undisturbed(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    for kind in KINDS:
        job = start(kind, shards, folder / kind, folder / "log")
        assert re.search(r"(shards|writing) (\d+)/\2", job.communicate()[1]) and job.returncode == 0
    return folder


def test_the_results_read_back(shards, undisturbed):
    joined = wds.Shards(shards).joined_with(undisturbed / "add_fields", missing="drop")
    samples = run(wds.dataset(joined).decode())
    assert [(s["emb.npy"].tolist(), s["note.txt"]) for s in samples] == [([n / 2, 2 * n], f"TEXT {n}") for n in KEPT]
    shuffled = keys(run(wds.dataset(undisturbed / "reshard")))
    assert sorted(shuffled) == KEPT and abs(np.corrcoef(shuffled, KEPT)[0, 1]) < 0.2


@pytest.mark.parametrize("kind", KINDS)
def test_ranks_share_the_tasks_and_write_the_same_bytes(shards, undisturbed, tmp_path, kind):
    finish(torchrun(PROGRAMS / "jobs.py", kind, shards, tmp_path / "torchrun", tmp_path / "torchrun.log"))
    slurm = [{"SLURM_PROCID": str(rank), "SLURM_STEP_NUM_TASKS": "3"} for rank in range(3)]
    for job in [start(kind, shards, tmp_path / "slurm", tmp_path / "slurm.log", rank) for rank in slurm]:
        assert finish(job).split()[0] == str(len(KEPT))
    for launcher, ranks in [("torchrun", 2), ("slurm", 3)]:
        numbers, processes = zip(*logged(tmp_path / f"{launcher}.log"), strict=True)
        assert sorted(numbers) == KEPT and len(set(processes)) == ranks
        assert files_in(tmp_path / launcher) == files_in(undisturbed / kind)


@pytest.mark.parametrize("kind", KINDS)
def test_a_killed_job_does_only_what_is_missing(shards, undisturbed, tmp_path, kind):
    output, log = tmp_path / "out", tmp_path / "log"
    for key in (0, 60):
        (tmp_path / f"log.kill-{key}").touch()
        job = start(kind, shards, output, log)
        job.communicate()
        assert job.returncode == -9
        with pytest.raises(wds.Error):
            run(wds.dataset(output))
    log.unlink()
    late = ["*.work/run-4", "*.work/plan-*", "*003.tar", "*.work/shard-10"] if kind == "reshard" else ["*-4.tar"]
    for pattern in late:
        job = start(kind, shards, output, log)
        while job.poll() is None and not any(output.glob(pattern)):
            pass
        job.kill()
        job.communicate()
    finish(start(kind, shards, output, log))
    assert [number for number, _ in logged(log)] == ALL[sum(SIZES[:3]) :]
    assert files_in(output) == files_in(undisturbed / kind)


def test_a_ray_cluster_survives_kills_and_writes_the_same_bytes(shards, undisturbed, tmp_path):
    python = pathlib.Path(sys.base_prefix).with_name("ray") / "bin/python"
    alone = ["unshare", "--user", "--map-root-user", "--net", "--pid", "--fork", "--mount-proc", "--kill-child"]
    if not os.environ.get("WDS_ALL_TESTS") and (
        not python.exists() or subprocess.run([*alone, "true"]).returncode != 0
    ):
        pytest.skip("this needs './dev conda', and the right to make namespaces")
    (tmp_path / "site").mkdir()
    for path in pathlib.Path(wds.__file__).parents[1].glob("libwds*"):
        (tmp_path / "site" / path.name).symlink_to(path)
    variables = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "PYTHONPATH": str(tmp_path / "site")}
    command = [*alone, python, PROGRAMS / "ray_cluster.py", shards, tmp_path]
    ran = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=400)
    assert ran.returncode == 0, ran.stderr
    written, lines = json.loads(ran.stdout)
    later = {
        f"part-{np.searchsorted(np.cumsum(SIZES), n, 'right')}.tar"
        for n, _ in logged(tmp_path / "add_fields.log")[lines:]
    }
    assert written and not later & set(written)
    assert not list(tmp_path.glob("*.kill-*"))
    for kind in KINDS:
        assert files_in(tmp_path / kind) == files_in(undisturbed / kind)
    assert len({process for _, process in logged(tmp_path / "add_fields.log")}) >= 3


@pytest.fixture
def s3(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        address, console = (f"127.0.0.1:{probe.getsockname()[1]}" for probe in (first, second))
    (tmp_path / "minio/data").mkdir(parents=True)
    variables = {
        "MINIO_ROOT_USER": "the-id",
        "MINIO_ROOT_PASSWORD": "the-secret",
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
    }
    command = [
        f"{sys.base_prefix}/bin/minio",
        "server",
        tmp_path / "minio",
        "--address",
        address,
        "--console-address",
        console,
    ]
    with subprocess.Popen(
        command, env=variables | {"HOME": str(tmp_path)}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        import botocore.config
        import botocore.session

        once = botocore.config.Config(retries={"max_attempts": 0}, proxies={})
        client = botocore.session.get_session().create_client(
            "s3",
            "us-east-1",
            endpoint_url=f"http://{address}",
            aws_access_key_id="the-id",
            aws_secret_access_key="the-secret",
            config=once,
        )
        try:
            for _ in range(600):
                try:
                    client.head_bucket(Bucket="data")
                    break
                except (botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                    time.sleep(0.1)
            yield (
                client,
                {
                    "AWS_ENDPOINT_URL": f"http://{address}",
                    "AWS_ACCESS_KEY_ID": "the-id",
                    "AWS_SECRET_ACCESS_KEY": "the-secret",
                    "no_proxy": "127.0.0.1",
                },
            )
        finally:
            server.kill()


def test_jobs_and_views_write_to_s3(shards, undisturbed, tmp_path, s3, monkeypatch):
    client, variables = s3
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for kind in KINDS:
        (tmp_path / "log.kill-60").touch()
        start(kind, shards, f"s3://data/{kind}", tmp_path / "log").communicate()
        ranks = [{"RANK": str(rank), "WORLD_SIZE": "2"} for rank in range(2)]
        for job in [start(kind, shards, f"s3://data/{kind}", tmp_path / "log", rank) for rank in ranks]:
            finish(job)
        names = [entry["Key"] for entry in client.list_objects_v2(Bucket="data", Prefix=kind)["Contents"]]
        stored = {
            name.removeprefix(f"{kind}/"): hashlib.md5(
                client.get_object(Bucket="data", Key=name)["Body"].read()
            ).hexdigest()
            for name in names
        }
        assert stored == {name: content for name, content in files_in(undisturbed / kind).items() if content}
    wds.Shards("s3://data/reshard/").only(["7", "80"]).save("s3://data/views/top.view.json")
    assert sorted(keys(run(wds.dataset("s3://data/views/top.view.json")))) == [7, 80]
    with pytest.raises(wds.UsageError, match="could not reach"):
        wds.Shards(shards).only(["7"]).save("s3://data/views/local.view.json")


def test_a_shuffle_of_many_shards_mixes_in_two_rounds(tmp_path):
    with wds.ShardWriter(tmp_path / "in/%03d.tar", max_samples=4, index=False) as writer:
        for n in range(4 * 260):
            writer.write({"__key__": str(n), "cls": n})
    report = wds.jobs.reshard(tmp_path / "in", tmp_path / "out/%03d.tar", shuffle=True, max_samples=4, progress=False)
    assert (report.shards, report.tasks) == (260, 260 + 1 + 17 * 17 + 260 + 1)
    found = keys(run(wds.dataset(report.index)))
    assert sorted(found) == list(range(4 * 260)) and abs(np.corrcoef(found, sorted(found))[0, 1]) < 0.2
    pairs = collections.Counter((place // 4, number // 4) for place, number in enumerate(found))
    assert len(pairs) > 0.95 * len(found)  # Neighbours in an old shard hardly ever meet in a new one.


def test_other_code_is_refused_unless_it_takes_the_old_version(shards, tmp_path):
    def first(batch):
        if "60" in batch["__key__"]:
            raise KeyError("a bug")
        return {"n.cls": [1] * len(batch["__key__"])}

    def mended(batch):
        return {"n.cls": np.ones(len(batch["__key__"]), int)}

    with pytest.raises(KeyError):
        wds.jobs.add_fields(shards, tmp_path, first)
    with pytest.raises(wds.UsageError, match="another version") as refusal:
        wds.jobs.add_fields(shards, tmp_path, mended)
    report = wds.jobs.add_fields(shards, tmp_path, mended, version=re.search('version="(.*)"', str(refusal.value))[1])
    assert (report.samples, report.tasks) == (len(ALL), 3)


def test_a_rerun_notices_decorated_code_helpers_variables_and_tables(shards, tmp_path, caplog):
    def job(folder, source, **variables):
        exec(source, variables)
        return wds.jobs.add_fields(shards, tmp_path / folder, variables["caption"], progress=False)

    source = """
import torch
def helper(key): return prompt + key
@torch.no_grad()
def caption(batch): return {"txt": [helper(key) for key in batch["__key__"]]}
"""
    with pytest.raises(NameError):
        job("a", source.replace("prompt", "typo"))
    job("a", source, prompt="old")  # The first try has written nothing.
    for changed in (source.replace("+ key", "+ key[:1]"), source.replace('"txt"', '"a.txt"')):
        with pytest.raises(wds.UsageError, match="another version"):
            job("a", changed, prompt="old")
    job("a", source, prompt="new")
    assert "'prompt' had another value" in caplog.text

    def write_out(caption):
        (tmp_path / "part-1.csv").write_text("key,caption\n" + "".join(f"{n},{caption}\n" for n in ALL))
        view = wds.Shards(shutil.copy(shards / "part-1.tar", tmp_path))
        wds.jobs.reshard(view.with_table(wds.beside(".csv"), columns={"txt": "caption"}), tmp_path / "b/%d.tar")

    write_out("old")
    with pytest.raises(wds.UsageError, match="other columns"):
        write_out("new")


@pytest.mark.parametrize(
    ("function", "options", "error"),
    [
        (lambda batch: [1], {}, "return a dict"),
        (lambda batch: {"a.cls": 1}, {}, "a int as 'a.cls' for a batch of 31"),
        (lambda batch: {"a.npy": np.zeros(3)}, {}, "3 rows as 'a.npy'"),
        (lambda batch: {"embedding": np.zeros((len(batch["cls"]), 2))}, {}, "'embedding'.*extension"),
        (lambda batch: batch, {"prepare": lambda samples: samples.to_tuple("cls")}, "needs dicts"),
        (lambda batch: batch, {"executor": "slurm"}, "torchrun and srun"),
        (lambda batch: batch, {"executor": "ray"}, "needs Ray"),
    ],
)
def test_a_mistake_in_a_job_is_named(shards, tmp_path, function, options, error):
    with pytest.raises(wds.UsageError, match=error):
        wds.jobs.add_fields(shards, tmp_path, function, **options)
