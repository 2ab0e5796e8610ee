"""Serves a shard over TLS on loopback, and reads it with the system's authorities: read_over_tls.py CERT KEY"""

import http.server
import ssl
import sys
import threading

import libwds as wds

with wds.TarWriter("served.tar") as writer:
    writer.write({"__key__": "a", "cls": 1})
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[1:])
server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
assert [
    sample["__key__"] for sample in wds.Loader(wds.dataset(f"https://127.0.0.1:{server.server_port}/served.tar"))
] == ["a"]
