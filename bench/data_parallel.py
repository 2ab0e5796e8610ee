"""Times a training step of 50 million parameters on two ranks over Gloo: wds::DataParallel against Python's DDP."""

import argparse
import json
import math
import os
import socket
import statistics
import subprocess
import sys
import time
from typing import Any

WIDTH = 2048
WARM_UP = 2
PYTHON = "Python's DistributedDataParallel"


def train_in_python(batch: int, warm_up: int, steps: int) -> None:
    """One rank, which does what data_parallel.cpp does."""
    import torch

    def wave(rows: int, phase: int) -> torch.Tensor:
        return (torch.arange(rows * WIDTH, dtype=torch.double) + phase).square().sin().float().view(rows, WIDTH)

    class Model(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            layers = [torch.nn.Linear(WIDTH, WIDTH) for _ in range(12)]
            start = wave(WIDTH, 0) / 200
            with torch.no_grad():
                for number, layer in enumerate(layers):
                    layer.weight.copy_(start.roll(number, 0))
                    layer.bias.zero_()
            self.layers = torch.nn.ModuleList(layers)

        def forward(self, x: torch.Tensor) -> torch.Tensor:
            for layer in self.layers:
                x = x + layer(x).tanh()
            return x

    torch.distributed.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(Model())
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    inputs = wave(batch, 7 + 1_000_000 * torch.distributed.get_rank())
    seconds, losses = [], []
    for _ in range(warm_up + steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss = model(inputs).square().mean()
        loss.backward()
        optimizer.step()
        seconds.append(time.perf_counter() - start)
        losses.append(loss.item())
    print(json.dumps({"torch": torch.__version__, "seconds": seconds[warm_up:], "losses": losses}), flush=True)
    torch.distributed.destroy_process_group()


def run_two_ranks(command: list[str]) -> dict[str, Any]:
    """Returns what rank 0 reports. Each rank computes on one thread."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    variables = os.environ | job | {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    ranks = [subprocess.Popen(command, env=variables | {"RANK": rank}, stdout=subprocess.PIPE) for rank in "01"]
    outputs = [rank.communicate()[0] for rank in ranks]
    if any(rank.returncode != 0 for rank in ranks):
        sys.exit(f"a rank of {' '.join(command)} failed; see its output above")
    result: dict[str, Any] = json.loads(outputs[0].splitlines()[-1])
    return result


def compare(programs: list[str], batch: int, steps: int, rounds: int) -> None:
    commands = {PYTHON: [sys.executable, __file__, "--python-rank"]} | {program: [program] for program in programs}
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in commands}
    for _ in range(rounds):  # The contestants take turns, so that a busy spell hits them all.
        for name, command in commands.items():
            runs[name].append(run_two_ranks([*command, str(batch), str(WARM_UP), str(steps)]))

    seconds = {name: [step for run in runs[name] for step in run["seconds"]] for name in runs}
    print("| Trainer | torch | Median step | Range | Time against Python's | Loss, first and last |")
    print("|---|---|---|---|---|---|")
    for name, (run, *_) in runs.items():
        median = statistics.median(seconds[name])
        print(
            f"| {name if name == PYTHON else 'wds::DataParallel'} | {run['torch']} | {median * 1000:.0f} ms "
            f"| {min(seconds[name]) * 1000:.0f} to {max(seconds[name]) * 1000:.0f} ms "
            f"| {median / statistics.median(seconds[PYTHON]):.2f} | {run['losses'][0]:.5f}, {run['losses'][-1]:.5f} |"
        )
        pairs = zip(run["losses"], runs[PYTHON][0]["losses"], strict=True)
        if not all(math.isclose(ours, theirs, rel_tol=1e-4) for ours, theirs in pairs):
            sys.exit(f"the losses of {name} differ from Python's, so the two do not train the same model")


def main() -> None:
    if sys.argv[1:2] == ["--python-rank"]:
        train_in_python(*map(int, sys.argv[2:]))
        return
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", nargs="+", help="builds of data_parallel.cpp")
    parser.add_argument("--batch", type=int, default=8, help="samples on each rank; with few, the gradients dominate")
    parser.add_argument("--steps", type=int, default=8, help="timed steps in each round")
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    compare(arguments.programs, arguments.batch, arguments.steps, arguments.rounds)


if __name__ == "__main__":
    main()
