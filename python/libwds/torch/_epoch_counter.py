"""Tells the worker processes of a DataLoader which epoch to run."""

import contextlib
import fcntl
import json
import os
from collections.abc import Iterator
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from typing import Any

from .. import _core
from .._errors import UsageError


class EpochCounter:
    """A dataset's epoch, in a nameless file that the trainer shares with all its DataLoader workers.

    A DataLoader tells the trainer's copy of a dataset nothing when an iteration starts. So the first worker to start
    takes the next epoch, and the others join it.
    """

    def __init__(self, content: dict[str, Any] | None = None) -> None:
        self._file = _core.shared_memory_file()
        os.write(self._file, json.dumps(content or {"next": 0, "iterations": [], "resumes": []}).encode())

    @contextlib.contextmanager
    def _content(self) -> Iterator[dict[str, Any]]:
        fcntl.lockf(self._file, fcntl.LOCK_EX)
        try:
            content = json.loads(os.pread(self._file, os.fstat(self._file).st_size, 0))
            yield content
            os.ftruncate(self._file, os.pwrite(self._file, json.dumps(content).encode(), 0))
        finally:
            fcntl.lockf(self._file, fcntl.LOCK_UN)

    @property
    def next_epoch(self) -> int:
        with self._content() as content:
            return int(content["next"])

    def set_epoch(self, epoch: int) -> None:
        with self._content() as content:
            content.update(next=epoch, is_named=True)

    def follow(self, epoch: int) -> None:
        """Takes the next epoch from the trainer's own loader, unless `set_epoch` or workers have come after it."""
        with self._content() as content:
            if not content.get("is_named") and not content["iterations"][-1]["name"]:
                content["next"] = epoch

    @property
    def ran_in_workers(self) -> bool:
        """Whether the last iteration was one with worker processes."""
        with self._content() as content:
            return bool(content["iterations"] and content["iterations"][-1]["name"])

    def join(self, worker: int, iteration: list[int], resumed_epoch: int | None, trainers_epoch: int | None) -> int:
        """Returns the epoch for a worker that starts. `iteration` is the same for all workers that start together.

        `trainers_epoch` is that of a framework which does not call `set_epoch`.
        """
        with self._content() as content:
            # A slow worker may join an iteration after the next has begun. And a name may come again, if the trainer
            # seeds torch alike in each epoch.
            entry = next((entry for entry in reversed(content["iterations"]) if entry["name"] == iteration), None)
            if entry is None or worker in entry["workers"]:
                if resumed_epoch is not None and content.get("is_named") and content["next"] < resumed_epoch:
                    raise UsageError(
                        f"the dataset was given a state of epoch {resumed_epoch}, but set_epoch has named epoch "
                        f"{content['next']}, which would repeat data; start the loop at epoch {resumed_epoch}"
                    )
                if trainers_epoch is not None and not content.get("is_named"):
                    content["next"] = trainers_epoch
                entry = {
                    "name": iteration,
                    "workers": [],
                    "epoch": content["next"] if resumed_epoch is None else resumed_epoch,
                }
                content.update(
                    iterations=[*content["iterations"][-31:], entry], next=entry["epoch"] + 1, is_named=False
                )
            entry["workers"].append(worker)
            return int(entry["epoch"] if resumed_epoch is None else resumed_epoch)

    def claim_resume(self, name: str) -> bool:
        """Whether no process has resumed from the loaded state of that name yet. New workers inherit it each time."""
        with self._content() as content:
            is_first = name not in content["resumes"]
            if is_first:
                content["resumes"].append(name)
            return is_first

    def __reduce__(self) -> tuple[Any, ...]:
        if get_spawning_popen() is not None:
            return _attach, (DupFd(self._file),)
        with self._content() as content:  # An ordinary copy counts by itself.
            return EpochCounter, (content,)

    def __del__(self, close: Any = os.close) -> None:
        close(self._file)


def _attach(file: Any) -> EpochCounter:
    counter = object.__new__(EpochCounter)
    counter._file = file.detach()
    return counter
