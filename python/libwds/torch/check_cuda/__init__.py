"""Checks libwds on a machine with a GPU, and measures whether it keeps that GPU busy.

    python -m libwds.torch.check_cuda PHOTOS

It takes less than five minutes, and needs only libwds, torch and a folder of JPEG files.
"""
