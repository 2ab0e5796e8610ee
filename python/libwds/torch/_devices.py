"""Copies batches to a device on the loader's threads, while the trainer steps."""

import functools
from typing import Any

import torch

from .._errors import UsageError
from ._tensors import as_tensor, map_leaves


@functools.cache
def _copy_stream(index: int) -> Any:
    """One stream serves all loaders, since torch caches device memory for each stream separately.

    It comes from the pool of high priority, since the other pool also hands out the streams that capture graphs.
    """
    return torch.cuda.Stream(index, priority=-1)  # type: ignore[no-untyped-call]


class DeviceCopier:
    def __init__(self, device: torch.device) -> None:
        if device.type == "cuda" and not torch.cuda.is_available():
            raise UsageError(f'torch finds no CUDA device for "{device}"; use device="cpu", or check the driver')
        self._given = device
        self.device = device
        self.stream: Any = None

    def bind(self) -> None:
        """Runs on the trainer's thread when an epoch starts, since the loader's threads have no current device."""
        if self._given.type == "cuda":
            index = torch.cuda.current_device() if self._given.index is None else self._given.index
            self.device, self.stream = torch.device("cuda", index), _copy_stream(index)

    def allocate_pinned(self, size: int) -> tuple[torch.Tensor, int]:
        """Page-locked memory for a batch, and its address. A GPU copies from such memory without the CPU."""
        with torch.cuda.device(self.device):
            memory = torch.empty(max(size, 1), dtype=torch.uint8, pin_memory=True)
        return memory, memory.data_ptr()

    def copy(self, item: Any) -> Any:
        """Runs on one of the loader's threads."""
        if self.stream is None:
            return map_leaves(item, self._copy_value)
        with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
            copied = map_leaves(item, self._copy_value)
            done: Any = torch.cuda.Event(blocking=True)  # type: ignore[no-untyped-call]
            done.record(self.stream)
        done.synchronize()  # The engine reuses the batch's memory as soon as this function returns.
        return copied

    def _copy_value(self, value: Any) -> Any:
        value = as_tensor(value)
        return value.to(self.device, non_blocking=self.stream is not None) if isinstance(value, torch.Tensor) else value

    def hand_over(self, item: Any) -> Any:
        """Runs on the trainer's thread. It tells torch not to reuse the memory while the trainer's kernels need it."""
        return item if self.stream is None else map_leaves(item, self._record_use)

    def _record_use(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            value.record_stream(torch.cuda.current_stream(self.device))
        return value
