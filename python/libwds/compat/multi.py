"""webdataset's loader over ZeroMQ, which is left out."""

from ._left_out import left_out

__getattr__ = left_out(__name__, {"MultiLoader EOF reader": "WebLoader, or libwds.Loader with processes=N"})
