"""libwds for transformers: a `Trainer` that takes pipelines of samples as its datasets."""

from ._trainer import Trainer, TrainerMixin

__all__ = ["Trainer", "TrainerMixin"]
