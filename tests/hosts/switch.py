"""An Ethernet switch that delays, loses and blocks frames: switch.py INTERFACE...

It does the work of netem, which many kernels are built without. Each line on standard input gives new faults as
JSON. The answer on standard output counts what has become of the frames so far.
"""

import collections
import json
import random
import select
import socket
import sys
import time

ETH_P_ALL = 3
SOL_PACKET = 263
PACKET_VNET_HDR = 15
VNET_HEADER_BYTES = 10


def open_port(interface: str) -> socket.socket:
    port = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    # A veth link leaves checksums unfinished, and this header passes that fact on to the receiver.
    port.setsockopt(SOL_PACKET, PACKET_VNET_HDR, 1)
    port.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
    port.bind((interface, ETH_P_ALL))
    return port


def main() -> None:
    ports = {name: open_port(name) for name in sys.argv[1:]}
    names = {port: name for name, port in ports.items()}
    owners: dict[bytes, str] = {}
    queue: collections.deque[tuple[float, str, bytes]] = collections.deque()
    counts = {"passed": 0, "lost": 0, "blocked": 0}
    delay, loss, partitions = 0.0, 0.0, []
    chance = random.Random(0)

    while True:
        patience = max(0.0, queue[0][0] - time.monotonic()) if queue else None
        for ready in select.select([sys.stdin, *names], [], [], patience)[0]:
            if ready is sys.stdin:
                if not (line := sys.stdin.readline()):
                    return
                faults = json.loads(line)
                delay, loss, partitions = faults["delay"], faults["loss"], [set(pair) for pair in faults["partitions"]]
                print(json.dumps(counts), flush=True)
                continue
            frame, (_, _, kind, *_) = ready.recvfrom(1 << 17)
            if kind == socket.PACKET_OUTGOING:
                continue
            ethernet = frame[VNET_HEADER_BYTES:]
            destination, source = ethernet[:6], ethernet[6:12]
            sender = owners[source] = names[ready]
            for receiver in [owners[destination]] if destination in owners else ports.keys() - {sender}:
                fate = "blocked" if {sender, receiver} in partitions else "lost" if chance.random() < loss else "passed"
                counts[fate] += 1
                if fate == "passed":
                    queue.append((time.monotonic() + delay, receiver, frame))
        while queue and queue[0][0] <= time.monotonic():
            _, receiver, frame = queue.popleft()
            ports[receiver].send(frame)


if __name__ == "__main__":
    main()
