"""What webdataset does unasked, and we only on request. The choices are environment variables, so workers get them."""

import os

from .._errors import UsageError
from . import utils


def allow_pickle() -> None:
    """Lets decoders load pickles, which can run any code. Setting `WDS_ALLOW_PICKLE=1` does the same."""
    os.environ["WDS_ALLOW_PICKLE"] = "1"


def allow_missing_end_marker() -> None:
    """Accepts tars without an end marker. Setting `WDS_ALLOW_MISSING_END_MARKER=1` does the same.

    A shard that was cut between two members then passes for a whole one.
    """
    os.environ["WDS_ALLOW_MISSING_END_MARKER"] = "1"


def variable_is_true(variable: str) -> bool:
    return os.environ.get(variable, "").strip().lower() in ("1", "true", "yes", "on")


def may_unpickle() -> bool:
    return variable_is_true("WDS_ALLOW_PICKLE") and not utils.enforce_security


def require_pickle(what: str) -> None:
    """Fails unless pickles are allowed. `what` names the thing that holds one."""
    if utils.enforce_security:
        raise UsageError(f"{what} is not loaded under WDS_SECURE; unset that, or store the data as npy or json")
    if not may_unpickle():
        raise UsageError(
            f"{what} holds a pickle, which can run any code as it loads; if you trust the data, call "
            "libwds.compat.allow_pickle() or set WDS_ALLOW_PICKLE=1"
        )
