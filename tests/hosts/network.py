"""Hosts in network namespaces, joined by veth links to a switch in a further one. None touches the machine's own."""

import contextlib
import json
import os
import pathlib
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from typing import Any

INTERFACE = "eth0"


def ip(*arguments: str) -> str:
    return subprocess.check_output(["ip", *arguments], text=True)


class Network:
    def __init__(self, hosts: Sequence[str], cleanup: contextlib.ExitStack) -> None:
        self.addresses = {host: f"192.0.2.{number}" for number, host in enumerate(hosts, 1)}
        self._cleanup = cleanup
        switch = self._add_namespace("switch")
        for host, address in self.addresses.items():
            namespace = self._add_namespace(host)
            # With one segment in a frame, the switch loses packets as a wire would.
            peer = ["peer", "name", INTERFACE, "netns", namespace, "gso_max_segs", "1"]
            ip("-n", switch, "link", "add", "name", host, "up", "type", "veth", *peer)
            ip("-n", namespace, "address", "add", f"{address}/24", "dev", INTERFACE)
            for interface in ("lo", INTERFACE):
                ip("-n", namespace, "link", "set", "dev", interface, "up")
        command = [sys.executable, pathlib.Path(__file__).with_name("switch.py"), *hosts]
        self._switch = self.start("switch", command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.set_faults()

    def start(self, host: str, command: Sequence[object], **options: Any) -> subprocess.Popen[str]:
        """Runs a command on a host, without the user's proxies and caches."""
        variables = {name: os.environ[name] for name in ("PATH", "HOME")}
        variables |= {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": INTERFACE}
        inside = ["ip", "netns", "exec", self._namespace(host), *map(str, command)]
        process = self._cleanup.enter_context(subprocess.Popen(inside, env=variables, text=True, **options))
        self._cleanup.callback(process.kill)
        return process

    def set_faults(self, delay: float = 0, loss: float = 0, partitions: Sequence[Sequence[str]] = ()) -> dict[str, int]:
        """Replaces all faults. Returns how many frames have been passed, lost and blocked so far."""
        assert self._switch.stdin and self._switch.stdout
        print(json.dumps({"delay": delay, "loss": loss, "partitions": partitions}), file=self._switch.stdin, flush=True)
        counts: dict[str, int] = json.loads(self._switch.stdout.readline())
        return counts

    def _namespace(self, host: str) -> str:
        return f"wds-{os.getpid()}-{host}"

    def _add_namespace(self, host: str) -> str:
        namespace = self._namespace(host)
        ip("netns", "add", namespace)
        self._cleanup.callback(_remove_namespace, namespace)
        return namespace


def _remove_namespace(namespace: str) -> None:
    for process in ip("netns", "pids", namespace).split():  # torchrun's ranks outlive it when it is killed.
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(process), signal.SIGKILL)
    ip("netns", "delete", namespace)


@contextlib.contextmanager
def network_of(hosts: Sequence[str]) -> Iterator[Network]:
    with contextlib.ExitStack() as cleanup:
        yield Network(hosts, cleanup)
