"""The user's functions: how they are called, seeded, pickled and shown."""

import functools
import inspect
import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from . import _core
from ._errors import UsageError

Role = Literal["item", "list", "generator", "plain"]


@dataclass(frozen=True)
class Context:
    """Where a stage of your own runs. Give its function a parameter `context` to get this."""

    rank: int
    world_size: int
    worker: int
    workers: int
    epoch: int
    """The number of this pass through the shards. It is the epoch, unless `repeat` or `with_epoch` follows."""
    seed: int


class Upstream(Protocol):
    """The iterator that a stage of your own gets."""

    def __iter__(self) -> Iterator[Any]: ...

    def __next__(self) -> Any: ...

    def checkpoint(self) -> None:
        """Says that the stage will hold nothing when it next takes an item, so that a resume can start there.

        By then it must have yielded all that it makes of the earlier items, and remember nothing of them. A resume
        calls the function afresh, with the items from a recent such place on. Its `rng` starts anew at each.
        """


class Function:
    """A function that a pipeline calls.

    Its role says how. An "item" function gets a seed and an item, and may run in another process. So may a "list"
    function, which returns or yields several items. A "generator" is a stage. A "plain" function gets its arguments as
    they are.
    """

    def __init__(self, function: Callable[..., Any], role: Role = "item") -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        self.function = function
        self.role = role
        self._parameters = _parameters_of(function)
        self._ignores_arrays = _ignores_arrays(function)
        self.draws = "rng" in self._parameters or _is_random_transform(function)

    def __call__(self, *arguments: Any) -> Any:
        if self.role == "plain":
            return self.function(*arguments)
        seed, item, *place = arguments
        extra: dict[str, Any] = {"rng": np.random.default_rng(seed)} if "rng" in self._parameters else {}
        if self._ignores_arrays and isinstance(item, np.ndarray):
            raise UsageError(
                "torchvision's transforms would leave this NumPy array as it is; start them with v2.ToImage(), "
                "Image.fromarray or torch.from_numpy"
            )
        if self.role == "item":
            return self.function(item, **extra)
        if self.role == "list":
            parts = self.function(item, **extra)
            # A generator may change what it has yielded, and yield it again.
            return list(_iterate(parts) if isinstance(parts, list | tuple) else map(_core.unshared, _iterate(parts)))
        if "rng" in extra:
            item._on_new_key(functools.partial(_reseed, extra["rng"]))
        if "context" in self._parameters:
            extra["context"] = Context(*place[0])
        return _iterate(self.function(item, **extra))

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            from cloudpickle import dumps  # It also takes lambdas and the functions of a notebook.
        except ImportError:
            dumps = pickle.dumps
        return _unpickle, (dumps(self.function), self.role)

    def __repr__(self) -> str:
        return name_of(self.function)


def name_of(function: Callable[..., Any]) -> str:
    """A short name that is the same in every process."""
    return str(getattr(function, "__name__", type(function).__name__))


def _reseed(rng: np.random.Generator, seed: int) -> None:
    rng.bit_generator.state = np.random.PCG64(seed).state


def _unpickle(pickled: bytes, role: Role) -> Function:
    return Function(pickle.loads(pickled), role)


def _parameters_of(function: Callable[..., Any]) -> frozenset[str]:
    try:
        return frozenset(inspect.signature(function).parameters)
    except (TypeError, ValueError):  # Some built-in functions have no signature.
        return frozenset()


def _is_random_transform(function: Callable[..., Any]) -> bool:
    """Whether it is or holds one of torchvision's transforms that draw from torch's global generator."""
    kind = type(function)
    return kind.__module__.startswith("torchvision.transforms") and (
        any(word in kind.__name__ for word in ("Rand", "Aug", "Jitter", "Gaussian", "Elastic"))
        or any(map(_is_random_transform, getattr(function, "transforms", ())))
    )


def _ignores_arrays(function: Callable[..., Any]) -> bool:
    """Whether it is, or begins with, a transform of torchvision's v2 that does not convert its input."""
    kind = type(function)
    if not kind.__module__.startswith("torchvision.transforms.v2"):
        return False
    if steps := getattr(function, "transforms", None):
        return _ignores_arrays(steps[0])
    return not kind.__name__.startswith(("ToImage", "ToPILImage", "ToTensor", "Lambda", "Identity"))


def _iterate(outputs: Iterable[Any]) -> Iterator[Any]:
    if isinstance(outputs, dict | str) or not isinstance(outputs, Iterable):
        raise TypeError(f"the function must yield its items or return a list of them, not a {type(outputs).__name__}")
    return iter(outputs)
