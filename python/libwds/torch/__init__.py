"""libwds for PyTorch: batches of tensors on any device, a join for DistributedDataParallel, and an IterableDataset."""

from ._dataset import Dataset
from ._join import Join
from ._loader import Loader
from ._tensors import tensor_decoder

__all__ = ["Dataset", "Join", "Loader", "tensor_decoder"]
