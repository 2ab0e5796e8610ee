import http.server
import threading

import numpy as np
import pytest
from support import SIZES, write_numbered

import libwds as wds


def pytest_addoption(parser):
    parser.addoption("--every-kill", action="store_true", help="end every life in test_frameworks.py by SIGKILL")


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """Indexed shards of unequal size. Sample n has the key "n", the class n and n % 7 + 1 tokens."""
    return write_numbered(tmp_path_factory.mktemp("numbered"), SIZES)


@pytest.fixture(scope="session")
def unindexed(tmp_path_factory):
    return write_numbered(tmp_path_factory.mktemp("unindexed"), SIZES, index=False)


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    random = np.random.default_rng(0)
    with wds.ShardWriter(folder / "photos-%d.tar", max_samples=25, jpeg_quality=90) as writer:
        for number in range(61):
            picture = random.integers(0, 256, (6, 8, 3), np.uint8).repeat(10, 0).repeat(10 + number % 3, 1)
            writer.write({"__key__": str(number), "jpg": picture, "cls": number % 10})
    return folder


@pytest.fixture
def serve(monkeypatch):
    """Starts a server for a folder on loopback. `before(request)` may wait, or return a status to refuse with."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    servers = []

    def start(folder, before=lambda request: None):
        class Handler(http.server.SimpleHTTPRequestHandler):
            def send_head(self):
                status = before(self)
                return self.send_error(status) if status else super().send_head()

            def log_message(self, *message):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), lambda *call: Handler(*call, directory=folder))
        server.handle_error = lambda *request: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()
