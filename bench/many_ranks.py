"""Counts the requests of many ranks that start together, at a local server that limits their rate.

The ranks are forked from this process, which must have no threads yet. Each reads its whole share.
"""

import argparse
import collections
import contextlib
import http.server
import json
import math
import multiprocessing
import os
import pathlib
import sys
import tempfile
import threading
import time
from collections.abc import Iterator

import libwds as wds

SAMPLES_IN_A_SHARD = 4


class Limiter:
    """Allows a number of requests in each window, as the Hugging Face Hub does, and counts them by kind."""

    def __init__(self, requests: int, seconds: float) -> None:
        self.counts: collections.Counter[str] = collections.Counter()
        self._requests, self._seconds = requests, seconds
        self._left, self._reset = 0, 0.0
        self._lock = threading.Lock()

    def wait_for(self, kind: str) -> float:
        """The seconds until a request would be allowed, or zero if this one is."""
        with self._lock:
            now = time.monotonic()
            if now >= self._reset:
                self._left, self._reset = self._requests, now + self._seconds
            self._left -= 1
            self.counts[kind if self._left >= 0 else "limited"] += 1
            return 0 if self._left >= 0 else self._reset - now


@contextlib.contextmanager
def serving(server: http.server.ThreadingHTTPServer, root: pathlib.Path, limiter: Limiter) -> Iterator[None]:
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            path = root / self.path.lstrip("/")
            wait = limiter.wait_for("shards" if path.suffix == ".tar" else "other")
            body = path.read_bytes() if path.is_file() and not wait else b""
            self.send_response_only(429 if wait else 200 if body else 404)
            if wait:
                self.send_header("RateLimit", f'"resolvers";r=0;t={math.floor(wait)}')
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server.RequestHandlerClass = Handler
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield
    server.shutdown()


def write_shards(folder: pathlib.Path, count: int, index: bool) -> None:
    folder.mkdir()
    with wds.ShardWriter(folder / "%05d.tar", max_samples=SAMPLES_IN_A_SHARD, index=index) as writer:
        for number in range(count * SAMPLES_IN_A_SHARD):
            writer.write({"__key__": str(number), "cls": number})
    for number in range(0 if index else count):
        (folder / f"{number:05d}_stats.json").write_text(json.dumps({"successes": SAMPLES_IN_A_SHARD}))


def read_share(spec: str, rank: int, ranks: int, cache: pathlib.Path, samples: int) -> None:
    os.environ |= {"XDG_CACHE_HOME": str(cache), "no_proxy": "127.0.0.1"}
    loader = wds.Loader(wds.dataset(spec), rank=rank, world_size=ranks, threads=1)
    sys.exit(sum(1 for _ in loader) != math.ceil(samples / ranks))


def measure(root: pathlib.Path, flags: argparse.Namespace, cache_folders: int) -> list[object]:
    limiter = Limiter(flags.requests, flags.window)
    with (
        tempfile.TemporaryDirectory() as caches,
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler) as server,
    ):
        server.socket.listen(4096)
        server.handle_error = lambda *request: None  # type: ignore[method-assign]
        spec = f"http://127.0.0.1:{server.server_port}/{{00000..{flags.shards - 1:05d}}}.tar"
        samples = flags.shards * SAMPLES_IN_A_SHARD
        ranks = [
            multiprocessing.get_context("fork").Process(
                target=read_share,
                args=(spec, rank, flags.ranks, pathlib.Path(caches, str(rank % cache_folders)), samples),
            )
            for rank in range(flags.ranks)
        ]
        for process in ranks:
            process.start()
        with serving(server, root, limiter):
            for process in ranks:
                process.join()
    if any(process.exitcode for process in ranks):
        sys.exit("a rank has failed, or has read a wrong number of samples")
    return [f"{limiter.counts[kind]:,}" for kind in ("other", "shards", "limited")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=64)
    parser.add_argument("--shards", type=int, default=2000)
    parser.add_argument("--requests", type=int, default=1000, help="how many the server allows in a window")
    parser.add_argument("--window", type=float, default=2, help="in seconds")
    flags = parser.parse_args()
    print("| Counts from | Cache folders | Requests for counts and offsets | For shards | Answered with 429 |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as work:
        for name, index, layouts in ("an index", True, [flags.ranks]), ("`_stats.json`", False, [1, 8]):
            root = pathlib.Path(work, str(index))
            write_shards(root, flags.shards, index)
            for folders in layouts:
                print("|", " | ".join(map(str, [name, folders, *measure(root, flags, folders)])), "|", flush=True)


if __name__ == "__main__":
    main()
