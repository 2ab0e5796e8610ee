"""Carries Python objects between a loader and one of its processes, with their arrays in shared memory."""

import io
import os
import pickle
import sys
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        # torch would copy a tensor's bytes into the pickle, while NumPy hands them over separately.
        torch = sys.modules.get("torch")
        if torch and type(value) is torch.Tensor and value.is_cpu and not value.requires_grad:
            try:
                return torch.from_numpy, (value.contiguous().numpy(),)
            except (TypeError, RuntimeError):  # NumPy lacks some of torch's types.
                pass
        return super().reducer_override(value)


class Channel:
    """One end of a socket, and a file in memory that both ends share. The ends take turns to send.

    The file has no name, so the kernel frees it when both processes are gone, however they end.
    """

    def __init__(self, socket: int, memory: int) -> None:
        self.connection = Connection(socket)
        self.memory = memory

    def send(self, value: Any) -> None:
        buffers: list[pickle.PickleBuffer] = []
        pickled = io.BytesIO()
        _Pickler(pickled, protocol=5, buffer_callback=buffers.append).dump(value)
        parts = [pickled.getbuffer(), *(buffer.raw() for buffer in buffers)]
        offset = 0
        for rest in parts:
            while rest:
                written = os.pwrite(self.memory, rest, offset)
                rest, offset = rest[written:], offset + written
        self.connection.send([len(part) for part in parts])

    def wait(self) -> list[int]:
        """Waits for the other end's next value, and returns the sizes that `load` needs."""
        sizes: list[int] = self.connection.recv()
        return sizes

    def load(self, sizes: list[int]) -> Any:
        parts = [bytearray(size) for size in sizes]
        offset = 0
        for rest in (memoryview(part) for part in parts):
            while rest:
                read = os.preadv(self.memory, [rest], offset)
                rest, offset = rest[read:], offset + read
        return pickle.loads(parts[0], buffers=parts[1:])

    def close(self) -> None:
        if not self.connection.closed:
            self.connection.close()
            os.close(self.memory)

    def __del__(self) -> None:
        self.close()
