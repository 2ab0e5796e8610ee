"""Random clips with torchcodec or PyAV, in one process for each core: clip_peers.py torchcodec|pyav SHARD...

It prints the clips a second as JSON. The clock starts once the processes have imported their libraries.
"""

import io
import json
import multiprocessing
import os
import random
import sys
import tarfile
import time
from typing import Any

import av
import numpy as np
import torch
from torchcodec.decoders import VideoDecoder
from torchvision.transforms import v2

FRAMES, STRIDE = 16, 4
SPAN = (FRAMES - 1) * STRIDE + 1
crop = v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip()])


def with_torchcodec(data: bytes) -> Any:
    decoder = VideoDecoder(data, seek_mode="approximate", num_ffmpeg_threads=1)
    first = random.randrange(len(decoder) - SPAN + 1)
    return decoder.get_frames_in_range(first, first + SPAN, STRIDE).data


def with_pyav(data: bytes) -> Any:
    container: Any = av.open(io.BytesIO(data))
    stream = container.streams.video[0]
    stream.thread_count = 1
    ticks = 1 / (stream.average_rate * stream.time_base)
    first = random.randrange(stream.frames - SPAN + 1)
    container.seek(int(first * ticks), stream=stream)
    frames = []
    for frame in container.decode(stream):
        if (number := round(frame.pts / ticks) - first) >= 0 and number % STRIDE == 0:
            frames.append(frame.to_ndarray(format="rgb24"))
        if len(frames) == FRAMES:
            break
    return torch.from_numpy(np.stack(frames)).permute(0, 3, 1, 2)


def read_shard(path: str) -> int:
    decode = with_torchcodec if sys.argv[1] == "torchcodec" else with_pyav
    with tarfile.open(path) as shard:
        files = (shard.extractfile(member) for member in shard if member.name.endswith(".mp4"))
        return sum(len(crop(decode(file.read()))) == FRAMES for file in files if file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with multiprocessing.get_context("fork").Pool(len(os.sched_getaffinity(0))) as pool:
        start = time.perf_counter()
        clips = sum(pool.map(read_shard, sys.argv[2:], chunksize=1))
        print(json.dumps({"samples_per_second": clips / (time.perf_counter() - start)}))
