"""Runs jobs on a Ray head and two worker nodes, and kills parts of them: ray_cluster.py INPUT FOLDER.

It must run in a network namespace of its own, so that nothing of Ray's can reach another machine.
"""

import contextlib
import fcntl
import json
import os
import pathlib
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time

source, folder = sys.argv[1], pathlib.Path(sys.argv[2])
assert [name for _, name in socket.if_nameindex()] == ["lo"]
SET_FLAGS, IS_UP = 0x8914, 1
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH14x", b"lo", IS_UP))

temporary = tempfile.TemporaryDirectory(
    prefix="ray-", dir="/tmp", ignore_cleanup_errors=True
)  # Socket paths are short.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ADDRESS": "127.0.0.1:6379", "RAY_TMPDIR": temporary.name}
os.environ |= {"RAY_health_check_period_ms": "300", "RAY_health_check_initial_delay_ms": "0"}


def start_node(*flags):
    ray = [
        pathlib.Path(sys.executable).with_name("ray"),
        "start",
        "--disable-usage-stats",
        "--node-ip-address=127.0.0.1",
    ]
    subprocess.run([*ray, "--object-store-memory=80000000", *flags], check=True, stdout=sys.stderr)


def processes(text):
    """In this namespace, there are only the test's own."""
    found = []
    for path in pathlib.Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            if text in path.read_text():
                found.append(int(path.parent.name))
    return sorted(found)


def start_job(kind):
    program = pathlib.Path(__file__).with_name("jobs.py")
    return subprocess.Popen(
        [sys.executable, program, kind, source, kind, f"{folder}/{kind}.log", "ray"], cwd=folder, stdout=subprocess.PIPE
    )


def wait_for(job, pattern):
    while not any(folder.glob(pattern)):
        assert job.poll() is None, f"the job ended before {pattern}"
        time.sleep(0.001)


def kill(victims):
    for process in victims:
        with contextlib.suppress(ProcessLookupError):
            os.kill(process, signal.SIGKILL)


def finish(job):
    job.communicate(timeout=200)
    assert job.returncode == 0


start_node("--head", "--port=6379", "--include-dashboard=false", "--num-cpus=0")
for node in (1, 2):
    start_node(
        "--address=127.0.0.1:6379", "--num-cpus=1", f"--min-worker-port={node}1000", f"--max-worker-port={node}1999"
    )

# Workers die in the user's function, and then the driver dies.
for key in ("0", "70"):
    (folder / f"add_fields.log.kill-{key}").touch()
job = start_job("add_fields")
wait_for(job, "add_fields/*.tar")
kill([job.pid])
written = [path.name for path in folder.glob("add_fields/*.tar")]
lines = len((folder / "add_fields.log").read_text().splitlines())
finish(start_job("add_fields"))

# The driver dies in each of the two long phases, and the workers and then a whole node as shards are written.
(folder / "reshard.log.kill-100").touch()
for pattern in ("reshard/*.work/run-*", "reshard/*.tar"):
    job = start_job("reshard")
    wait_for(job, pattern)
    kill([job.pid, *processes("ray::_run_task")])
job = start_job("reshard")
wait_for(job, "reshard/out-004.tar")
kill(processes("raylet/raylet")[-1:])
finish(job)
print(json.dumps([written, lines]))
temporary.cleanup()
