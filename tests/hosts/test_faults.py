"""Two trainers under torchrun and a shard server, each on a host of its own. `./dev hosts` runs this."""

import io
import json
import os
import pathlib
import subprocess
import tarfile
import time
from collections.abc import Callable, Iterator

import pytest
from network import Network, network_of

TRAINERS = ("trainer0", "trainer1")
SHARD_SIZES = [7 + number * 5 % 11 for number in range(91)]
KEYS = sorted(f"{shard}-{number}" for shard, size in enumerate(SHARD_SIZES) for number in range(size))
TIMEOUT = 15  # The group waits this many seconds for a rank, and the loader a fifth of it for the server.
SLACK = 5  # This covers the steps that were prefetched before a fault, and leaving the process.


def wait_until(condition: Callable[[], object], seconds: float, what: str) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.02)


@pytest.fixture(scope="session")
def shards(tmp_path_factory: pytest.TempPathFactory) -> pathlib.Path:
    """They are larger than the loader's queues, so that the server is needed until late in the epoch."""
    folder = tmp_path_factory.mktemp("shards")
    for shard, size in enumerate(SHARD_SIZES):
        with tarfile.open(folder / f"{shard:02}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for number in range(size):
                for field, content in {"cls": str(number).encode(), "txt": b"." * 40_000}.items():
                    member = tarfile.TarInfo(f"{shard}-{number}.{field}")
                    member.size = len(content)
                    tar.addfile(member, io.BytesIO(content))
    subprocess.run(["wds", "index", folder], check=True)
    return folder


class Job:
    def __init__(self, network: Network, shards: pathlib.Path, folder: pathlib.Path) -> None:
        self.network = network
        self.folder = folder
        temporary = "".join(
            f"{kind}_temp_path {folder};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(
            f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}}"
            f"http {{ {temporary} access_log {folder}/access.log; server {{ listen 80; root {shards}; }} }}"
        )
        network.start("server", ["nginx", "-e", "stderr", "-c", folder / "nginx.conf"])
        wait_until((folder / "nginx.pid").exists, 30, "nginx")

    def start(self, split: str = "even") -> None:
        """Returns when both ranks are in mid-epoch."""
        urls = f"http://{self.network.addresses['server']}/{{00..{len(SHARD_SIZES) - 1}}}.tar"
        # The shell notes when and how the rank itself ends, since torchrun has timeouts of its own.
        script = '"$@" >$RANK.out 2>$RANK.err; status=$?; echo $status >$RANK.status; exit $status'
        self.launchers = []
        for rank, host in enumerate(TRAINERS):
            torchrun = ["torchrun", "--no-python", "--nnodes", 2, "--node-rank", rank]
            torchrun += ["--master-addr", self.network.addresses[TRAINERS[0]], "--master-port", 29500]
            trainer = ["sh", "-c", script, "sh", "torch_rank", "host", urls, split, TIMEOUT]
            self.launchers.append(self.network.start(host, torchrun + trainer, cwd=self.folder))
        wait_until(
            lambda: all(self.read(rank, "out").count("\n") >= 5 for rank in (0, 1)) or self.ended(), 180, "steps"
        )
        assert not self.ended(), self.read(0, "err") + self.read(1, "err")

    def read(self, rank: int, kind: str) -> str:
        path = self.folder / f"{rank}.{kind}"
        return path.read_text() if path.exists() else ""

    def ended(self) -> bool:
        return all(self.read(rank, "status") for rank in (0, 1))

    def lines(self, rank: int) -> list[object]:
        return [json.loads(line) for line in self.read(rank, "out").splitlines()]

    def keys(self) -> list[str]:
        return sorted(key for rank in (0, 1) for line in self.lines(rank) if isinstance(line, list) for key in line)

    def check_success(self) -> None:
        wait_until(self.ended, 240, "the end of the epoch")
        assert [self.read(rank, "status") for rank in (0, 1)] == ["0\n"] * 2, self.read(0, "err") + self.read(1, "err")
        assert self.keys() == KEYS
        assert len(self.lines(0)) == len(self.lines(1))
        assert self.lines(0)[-1] == self.lines(1)[-1], "the parameters differ"
        assert [launcher.wait(60) for launcher in self.launchers] == [0, 0]

    def check_failure(self) -> list[str]:
        """Returns each rank's error."""
        start = time.monotonic()
        wait_until(self.ended, TIMEOUT + SLACK, "both ranks to fail")
        print(f"Both ranks had ended {time.monotonic() - start:.1f} s after the partition.")
        assert [self.read(rank, "status") for rank in (0, 1)] == ["1\n"] * 2
        assert len(set(self.keys())) == len(self.keys()) < len(KEYS)
        return [self.read(rank, "err") for rank in (0, 1)]


@pytest.fixture
def job(shards: pathlib.Path, tmp_path: pathlib.Path) -> Iterator[Job]:
    if os.geteuid() != 0:
        pytest.fail("only root can make network namespaces; run this with sudo")
    with network_of([*TRAINERS, "server"]) as network:
        yield Job(network, shards, tmp_path)


@pytest.mark.parametrize("split", ["even", "shards"])
def test_each_sample_comes_once_under_delay_and_loss(job: Job, split: str) -> None:
    job.network.set_faults(delay=0.005, loss=0.01)
    job.start(split)
    job.check_success()
    assert job.network.set_faults()["lost"] > 100


def test_a_short_partition_of_the_trainers_is_waited_out(job: Job) -> None:
    job.start()
    job.network.set_faults(partitions=[TRAINERS])
    time.sleep(TIMEOUT / 5)
    assert job.network.set_faults()["blocked"] > 0
    assert len(job.keys()) < len(KEYS)
    job.check_success()


def test_reading_goes_on_when_the_server_is_back(job: Job) -> None:
    job.start()
    job.network.set_faults(partitions=[(host, "server") for host in TRAINERS])
    time.sleep(TIMEOUT / 5 * 2)  # The loaders give up on their connections meanwhile.
    assert job.network.set_faults()["blocked"] > 0
    assert len(job.keys()) < len(KEYS)
    job.check_success()


def test_both_ranks_fail_in_time_when_they_stay_apart(job: Job) -> None:
    job.start()
    job.network.set_faults(partitions=[TRAINERS])
    for rank, error in enumerate(job.check_failure()):
        assert f"rank {rank} lost another rank" in error


def test_both_ranks_fail_in_time_and_name_the_server_when_one_loses_it(job: Job) -> None:
    job.start()
    job.network.set_faults(partitions=[("trainer1", "server")])
    for error in job.check_failure():
        assert f"http://{job.network.addresses['server']}/" in error
