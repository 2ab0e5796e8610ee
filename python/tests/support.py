import contextlib
import hashlib
import io
import itertools
import json
import os
import pathlib
import subprocess
import sys
import sysconfig
import tarfile
import textwrap

import numpy as np

import libwds as wds

ROOT = pathlib.Path(__file__).resolve().parents[2]
PROGRAMS = pathlib.Path(__file__).parent / "programs"
TOOL = pathlib.Path(sysconfig.get_path("scripts")) / "wds"
SIZES = [31, 4, 20, 9, 37]
ALL = list(range(sum(SIZES)))


def write_numbered(folder, sizes, **options):
    numbers = itertools.count()
    for shard, size in enumerate(sizes):
        with wds.TarWriter(folder / f"part-{shard}.tar", **options) as writer:
            for n in itertools.islice(numbers, size):
                writer.write({"__key__": str(n), "cls": n, "txt": f"text {n}", "npy": np.full(n % 7 + 1, n, np.int32)})
    return folder


def run(pipeline, **options):
    return list(wds.Loader(pipeline, **options))


def keys(items):
    """The numbers of the real samples in these samples or batches."""
    found = []
    for item in items:
        names, mask = np.atleast_1d(item["__key__"]), np.atleast_1d(np.asarray(item["__mask__"]))
        found += [int(name) for name in names[mask]]
    return found


def plain(value):
    """The value with lists in place of arrays, so that it can be compared."""
    if isinstance(value, dict):
        return {name: plain(entry) for name, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return value.tolist() if hasattr(value, "tolist") else value


def shard_of(folder, *samples):
    with wds.TarWriter(folder / "media.tar", overwrite=True) as writer:
        for number, sample in enumerate(samples):
            writer.write({"__key__": str(number)} | sample)
    return folder / "media.tar"


def saved(picture, kind="PNG", **options):
    """The bytes that Pillow writes for an image or an array."""
    from PIL import Image

    file = io.BytesIO()
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(file, kind, **options)
    return file.getvalue()


def ffmpeg(path, command):
    """The bytes that the ffmpeg program writes to that file."""
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", "-y", *command.split(), path], check=True, capture_output=True)
    return path.read_bytes()


def ls(*arguments):
    listed = subprocess.run([TOOL, "ls", "--json", *map(str, arguments)], check=True, capture_output=True, text=True)
    return [json.loads(line) for line in listed.stdout.splitlines()]


def start_python(code, *arguments, before_import="", **options):
    # A job that a shell has put in the background ignores Ctrl-C, and so would its children.
    start = "import signal, sys, libwds as wds; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    program = f"{before_import}\n{start}{textwrap.dedent(code)}"
    command = [sys.executable, "-X", "dev", "-c", program, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def run_python(code, *arguments, **options):
    """Runs code that must succeed and print nothing to standard error, and returns its output."""
    with start_python(code, *arguments, **options) as process:
        try:
            output, errors = process.communicate(timeout=120)
        finally:
            process.kill()
    assert (process.returncode, errors) == (0, ""), errors
    return output


def torchrun(program, *arguments, ranks=2, flags=("--rdzv-endpoint=127.0.0.1:0",), variables=None, **options):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", "--rdzv-backend=c10d"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"} | (variables or {})
    command = [*launcher, *flags, "--local-addr=127.0.0.1", program, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options
    )


def finish(process):
    try:
        output, errors = process.communicate(timeout=400)
    finally:
        process.terminate()
    assert process.returncode == 0, errors
    return output


def results_of_ranks(program, folder, *arguments):
    """Runs a program on two ranks, each of which writes its results to a file in the folder."""
    finish(torchrun(PROGRAMS / program, folder, *arguments))
    return [json.loads((folder / f"rank{rank}.json").read_text()) for rank in (0, 1)]


def children(process="self"):
    tasks = pathlib.Path(f"/proc/{process}/task")
    found = set()
    for task in tasks.iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # A thread may end meanwhile.
            found |= set(map(int, (task / "children").read_text().split()))
    return found


def is_alive(process):
    try:
        return pathlib.Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def write_like_img2dataset(folder, shards=3, rows=20):
    """Tars by Python's tarfile, each with a Parquet file and a count. Returns the rows of the samples that exist.

    Every fifth download has failed, and has only a row of nulls. Some captions and similarities are null too.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    folder.mkdir(exist_ok=True)
    random, present = np.random.default_rng(0), []
    for shard in range(shards):
        table = []
        with tarfile.open(folder / f"{shard:05d}.tar", "w") as tar:
            for n in random.permutation(rows).tolist():  # Downloads end in any order.
                key, works = f"{shard:05d}{n:04d}", n % 5 != 4
                row = {"key": key, "uid": hashlib.md5(key.encode()).hexdigest(), "status": "failed_to_download"}
                row |= {"caption": None if n == 3 else f"picture {key}", "width": None, "label": n % 10 // 7}
                table.append(row | {"similarity": None if n == 6 else random.random()})
                if not works:
                    continue
                table[-1] |= {"status": "success", "width": 50}
                present.append(table[-1])
                picture = wds.encode("jpg", np.full((40, 50, 3), n, np.uint8))
                for field, data in {"jpg": picture, "json": json.dumps(table[-1]).encode(), "txt": b"old"}.items():
                    member = tarfile.TarInfo(f"{key}.{field}")
                    member.size, member.mtime = len(data), 1.7e9 + 0.5
                    tar.addfile(member, io.BytesIO(data))
        pq.write_table(pa.Table.from_pylist(table), folder / f"{shard:05d}.parquet")
        successes = sum(row["status"] == "success" for row in table)
        (folder / f"{shard:05d}_stats.json").write_text(json.dumps({"count": rows, "successes": successes}))
    return present


def files_in(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and hashlib.md5(path.read_bytes()).hexdigest()
        for path in folder.rglob("*")
    }
