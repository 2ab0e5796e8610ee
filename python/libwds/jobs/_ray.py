"""Runs a job's tasks on a Ray cluster."""

import collections
import os
import pickle
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from .._errors import UsageError
from ._tasks import Recipe, Task, Worker

_MOST_SUBMITTED = 10_000

_workers: dict[str, Worker] = {}  # In one of Ray's processes: that of the latest job.


class Ray:
    """The executor "ray", with options for each task that runs your functions, as in `Ray(num_gpus=1)`.

    They are those of `ray.remote`. A task has one CPU by default, and is tried up to four times if its worker dies.
    """

    def __init__(self, **options: Any) -> None:
        self._options = {"num_cpus": 1} | options

    def _start(self, recipe: Recipe) -> Callable[[list[Task], Callable[[], None]], None]:
        """Returns a function that runs some tasks, and calls its second argument after each."""
        try:
            import ray
        except ImportError:
            raise UsageError('executor="ray" needs Ray; install it, as with "conda install ray-core"') from None
        if not ray.is_initialized():
            try:
                ray.init(address="auto")
            except ConnectionError:
                raise UsageError(
                    "no Ray cluster is running; start one with 'ray start --head', or call ray.init()"
                ) from None
        threads = recipe.loader_options["threads"] or max(1, int(self._options["num_cpus"]))
        # An array reaches a task without a copy, so a recipe that holds a model is unpickled once by each process.
        pickled = np.frombuffer(ray.cloudpickle.dumps(recipe), np.uint8)
        shared = (uuid.uuid4().hex, os.getcwd(), threads, ray.put(pickled))
        # While a node dies, its workers may fail with an OSError before Ray knows of that.
        copying = ray.remote(retry_exceptions=[OSError])(_run_task)
        reading = copying.options(**self._options)

        def run(tasks: list[Task], note_done: Callable[[], None]) -> None:
            waiting = collections.deque(tasks)
            running: list[Any] = []
            try:
                while waiting or running:
                    while waiting and len(running) < _MOST_SUBMITTED:
                        task = waiting.popleft()
                        running.append((reading if task[0] == 0 else copying).remote(task, *shared))
                    done, running = ray.wait(running, num_returns=len(running) // 100 + 1, timeout=1)
                    for result in done:
                        ray.get(result)
                        note_done()
            finally:
                for result in running:
                    ray.cancel(result)

        return run


def _run_task(task: Task, job: str, folder: str, threads: int, pickled: np.ndarray) -> None:
    if os.path.isdir(folder):
        os.chdir(folder)  # Relative paths mean what they meant to the driver.
    if job not in _workers:
        _workers.clear()
        recipe = pickle.loads(pickled.data)
        recipe.loader_options["threads"] = threads
        _workers[job] = Worker(recipe)
    _workers[job].run(task)
