"""The forms in which a loader's state goes into the checkpoints of frameworks."""

import collections
import json
import os
import pathlib
import sys
from typing import Any

from ._callers import caller, callers
from ._errors import DataError, UsageError

_DISTRIBUTED = "torch.distributed.checkpoint"


def is_checkpoint_of_job() -> bool:
    """Whether a framework asks for a state, of which it keeps only one rank's."""
    return (
        is_saved_by_all_ranks()
        or caller(f"{_DISTRIBUTED}.state_dict_saver", f"{_DISTRIBUTED}.state_dict_loader") is not None
    )


def is_saved_by_all_ranks() -> bool:
    """Whether such a framework asks all ranks at once, so that they can gather their states."""
    if savers := list(callers(f"{_DISTRIBUTED}.state_dict_saver")):
        return not any(frame.f_locals.get("no_dist") for frame in savers)
    return caller("lightning.pytorch.trainer.connectors.checkpoint_connector", "lightning.fabric.fabric") is not None


def guarded(state: dict[str, Any]) -> dict[str, Any]:
    """One rank's state. If `torch.distributed.checkpoint` is in use, it is one that refuses to be saved by that."""
    return _RankState(state) if _DISTRIBUTED in sys.modules else state


class _RankState(dict[str, Any]):
    def items(self) -> Any:
        _refuse_flattening()
        return super().items()

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return collections.OrderedDict, (), None, None, iter(self.items())  # torch.load takes this class by default.


def _refuse_flattening() -> None:
    if caller(f"{_DISTRIBUTED}._traverse", f"{_DISTRIBUTED}.staging"):
        raise UsageError(
            "torch.distributed.checkpoint would take this state apart and mix it with those of the other ranks; pass "
            'the loader itself, as in {"loader": loader}, rather than its state_dict()'
        )


def write_state(folder: str | os.PathLike[str], name: str, state: dict[str, Any]) -> None:
    """Writes one rank's state to a file of its own. The ranks need not wait for each other."""
    path = pathlib.Path(folder, f"{name}_{state['rank']}.json")
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_suffix(f".{os.urandom(8).hex()}")
    unfinished.write_text(json.dumps(state))
    unfinished.replace(path)


def read_states(folder: str | os.PathLike[str], name: str) -> list[dict[str, Any]]:
    """The states that `write_state` has left in a folder, by rank."""
    states = []
    for path in pathlib.Path(folder).glob(f"{name}_*.json"):
        try:
            state = json.loads(path.read_bytes())
            states.append((state["rank"], state["world_size"], state))
        except (ValueError, KeyError, TypeError) as error:
            raise DataError(f"{path} is no state of a loader ({error!r}); resume from another checkpoint") from error
    states.sort(key=lambda entry: entry[0])
    # A larger job may have saved to this folder before.
    return [state for _, world_size, state in states if world_size == states[0][1]]
