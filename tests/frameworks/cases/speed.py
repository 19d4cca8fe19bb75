"""Usage: speed.py MODEL --driven. For scripts/bench: times as many steps as each line of input says.

A step ends by reading its result. Between lines the GPU is left to others.
"""
import ctypes
import json
import os
import sys
import time
import warnings
from pathlib import Path

import torch

import networks
import training_cases
from torch_setup import noise

WARM_SECONDS = 0.5
TOKENS = 64


def rehearsal() -> networks.Step:
    model, inputs = training_cases.Summed(16, 16).to("cuda"), noise(8, 16)
    return networks.trainer(torch.optim.AdamW(model.parameters()), lambda: model(inputs).square().mean())


MODELS = {"resnet50": networks.resnet50, "gpt2": networks.gpt2, "rehearsal": rehearsal,
          "generation": lambda: networks.generation(TOKENS)}


def round_trips() -> int:
    if not os.environ.get("DSCUDA_REPORT"):
        return 0
    ctypes.CDLL("libcudart.so.13").dscudaWriteReport()
    return int(json.loads(Path(os.environ["DSCUDA_REPORT"]).read_text())["round_trips"])


def own_waits(step: networks.Step) -> int:
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        step().cpu()
        torch.cuda.set_sync_debug_mode("default")
    return sum("called a synchronizing" in str(warning.message) for warning in caught)


def take_turn(step: networks.Step, steps: int, units: int) -> None:
    step().cpu()
    started = time.perf_counter()
    while time.perf_counter() < started + WARM_SECONDS:
        step().cpu()
    waits, trips, started = own_waits(step), round_trips(), time.perf_counter()
    for _ in range(steps):
        step().cpu()
    seconds, trips = time.perf_counter() - started, round_trips() - trips
    torch.cuda.empty_cache()
    print(f"{steps * units / seconds:.6f} a second, each with {waits / units:.3f} waits and "
          f"{trips / steps / units:.3f} round trips", flush=True)


def main() -> None:
    step = MODELS[sys.argv[1]]()
    torch.cuda.synchronize()
    print(f"ready: {sys.argv[1]}", file=sys.stderr, flush=True)
    for line in sys.stdin:
        take_turn(step, int(line), TOKENS if sys.argv[1] == "generation" else 1)


if __name__ == "__main__":
    main()
