"""Recognises the training frameworks that would otherwise lose samples without a word."""

import sys
from types import FrameType


def _called_from(*modules: str) -> bool:
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__") not in modules:
        frame = frame.f_back
    return frame is not None


def called_by_lightning() -> bool:
    """Whether Lightning's training loop is the caller."""
    return _called_from("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def called_by_accelerate() -> bool:
    """Whether a DataLoader from `Accelerator.prepare` is the caller."""
    return _called_from("accelerate.data_loader")
