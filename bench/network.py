"""Reading over HTTP: against curl on nginx, and from a server that is slow for each connection."""

import contextlib
import http.server
import os
import pathlib
import socket
import statistics
import subprocess
import threading
import time
from collections.abc import Iterator

from common import Setup, print_table

FIRST_BYTE_SECONDS = 0.1
BYTES_PER_SECOND = 20e6
NGINX = """{modules} daemon off; master_process off; pid nginx.pid;
events {{ worker_connections 1000; }}
http {{
  access_log off; sendfile on;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  server {{ listen 127.0.0.1:{port}; root "{root}"; {directives} }}
}}
"""


@contextlib.contextmanager
def nginx(root: pathlib.Path, directives: str = "", modules: str = "") -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (root.parent / "nginx.conf").write_text(NGINX.format(port=port, root=root, directives=directives, modules=modules))
    command = ["nginx", "-p", str(root.parent), "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command, env={"PATH": os.environ["PATH"] + ":/usr/sbin"}) as server:
        try:
            time.sleep(0.5)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@contextlib.contextmanager
def slow_server(root: pathlib.Path) -> Iterator[str]:
    class Handler(http.server.BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self) -> None:
            path = root / pathlib.PurePath(self.path).name
            time.sleep(FIRST_BYTE_SECONDS)
            self.send_response_only(200)
            self.send_header("Content-Length", str(path.stat().st_size))
            self.end_headers()
            with path.open("rb") as file:
                due = time.perf_counter()
                while sent := self.connection.sendfile(file, file.tell(), 1 << 18):
                    # Time that the reader lets pass is lost, as on a real link.
                    due = max(due + sent / BYTES_PER_SECOND, time.perf_counter())
                    time.sleep(max(0, due - time.perf_counter()))

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.request_queue_size = 64
        server.server_bind()
        server.server_activate()
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def curl_seconds(urls: list[str]) -> float:
    start = time.perf_counter()
    subprocess.run(["curl", "--silent", "--fail", *urls], stdout=subprocess.DEVNULL, check=True)
    return time.perf_counter() - start


def run(setup: Setup) -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    shards = setup.photo_shards(8000)
    megabytes = sum(shard.stat().st_size for shard in shards) / 1e6
    with nginx(shards[0].parent) as base:
        urls = [f"{base}/{shard.name}" for shard in shards]
        pairs = [(setup.bench(urls)["seconds"], curl_seconds(urls)) for _ in range(3 * setup.rounds)]
    ours, curl = (megabytes / statistics.median(seconds) for seconds in zip(*pairs, strict=True))
    with slow_server(shards[0].parent) as base:
        urls = [f"{base}/{shard.name}" for shard in shards]
        slow = 2 * megabytes / setup.bench([*urls, *urls, "--workers", 8, "--threads", 1])["seconds"]
    most = 8 * BYTES_PER_SECOND / 1e6
    print_table(
        ["Server", "libwds", "Yardstick", "Share"],
        [
            ["nginx on loopback", f"{ours:,.0f} MB/s", f"curl, {curl:,.0f} MB/s", f"{ours / curl:.0%}"],
            [
                "100 ms to the first byte, 20 MB/s a connection",
                f"{slow:.0f} MB/s",
                f"8 workers, {most:.0f} MB/s",
                f"{slow / most:.0%}",
            ],
        ],
    )
