"""What a stage does with an exception. A handler returns True to go on, returns False to end the stage, or raises."""

import time
import warnings
from collections.abc import Callable
from typing import NoReturn

from .._errors import ResourceError, UsageError

Handler = Callable[[Exception], bool]


def reraise_exception(exn: Exception) -> NoReturn:
    """Fails. This is the default."""
    raise exn


def ignore_and_continue(exn: Exception) -> bool:
    """Leaves out the sample, or the rest of the shard."""
    return True


def ignore_and_stop(exn: Exception) -> bool:
    """Ends the stage."""
    return False


def warn_and_continue(exn: Exception) -> bool:
    """Warns, pauses for half a second, and leaves out the sample or the rest of the shard."""
    warnings.warn(repr(exn), stacklevel=1)
    time.sleep(0.5)
    return True


def warn_and_stop(exn: Exception) -> bool:
    """Warns, pauses for half a second, and ends the stage."""
    return not warn_and_continue(exn)


def goes_on(handler: Handler, error: Exception) -> bool:
    """Asks the handler, unless the fault is not the data's. Skipping a refused pickle would drop every sample."""
    if isinstance(error, UsageError | ResourceError):
        raise error
    return handler(error)
