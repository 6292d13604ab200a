#!/usr/bin/env python3
"""Times a peer on the benchmark workloads, one JSON line each, or exports their reference values.

run.py jax                               every workload
run.py torch lstm_small --set hidden=50  one workload, at another size
run.py jax --export DIR                  DIR/NAME.safetensors: param.*, input.*, grad.*, loss
"""

import argparse
import ast
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from frameworks import FRAMEWORKS, Jax
from interface import Framework, Workload
from workloads import WORKLOADS, Sizes


def seconds(step: Callable[[], float]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def measure(step: Callable[[], float], budget: float, paced: bool) -> dict[str, float]:
    """Times the first call, skips two, then takes the median of at least five more."""
    first = seconds(step)
    step()
    step()
    if paced:
        print("ready", flush=True)
        input()
    times: list[float] = []
    deadline = time.perf_counter() + budget
    while len(times) < 5 or time.perf_counter() < deadline:
        times.append(seconds(step))
    median = statistics.median(times)
    return {"first_call_ms": round(1e3 * first, 1), "step_us": round(1e6 * median, 1)}


def export(framework: Framework, work: Workload, path: Path) -> dict[str, float]:
    from safetensors.numpy import save_file

    loss, grads = framework.reference(work)
    groups = {"param": work.params, "input": work.inputs, "grad": grads}
    arrays = {f"{group}.{name}": a for group, named in groups.items() for name, a in named.items()}
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file({name: np.array(a, order="C") for name, a in (arrays | {"loss": loss}).items()}, path)
    return {"loss": float(loss)}


def resized(workload: str, overrides: list[str]) -> Sizes:
    """A workload's sizes after each `SIZE=VALUE`. Exits with a message if one does not apply."""
    if workload not in WORKLOADS:
        raise SystemExit(f"there is no workload `{workload}`: choose from {', '.join(WORKLOADS)}")
    sizes = WORKLOADS[workload][1].copy()
    for pair in overrides:
        name, _, text = pair.partition("=")
        if name not in sizes:
            raise SystemExit(f"{workload} has no size `{name}`: choose from {', '.join(sizes)}")
        try:
            value = ast.literal_eval(text)
        except (SyntaxError, ValueError):
            value = None
        if type(value) is not type(sizes[name]):
            raise SystemExit(f"--set {pair}: expected a value like {sizes[name]}")
        sizes[name] = value
    return sizes


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("peer", choices=FRAMEWORKS)
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--set", action="append", default=[], metavar="SIZE=VALUE")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--export", type=Path, metavar="DIR")
    parser.add_argument("--memory", action="store_true", help="JAX's temporaries, not its time")
    parser.add_argument("--paced", action="store_true", help="wait for a line before timing")
    args = parser.parse_intermixed_args()
    chosen = {name: resized(name, args.set) for name in args.workloads}
    framework = FRAMEWORKS[args.peer](args.device)
    for name, sizes in chosen.items():
        work = WORKLOADS[name][0](framework, np.random.default_rng(0), **sizes)
        if args.export:
            result = export(framework, work, args.export / f"{name}.safetensors")
        elif args.memory and isinstance(framework, Jax):
            result = {"bytes": framework.temporary_bytes(work)}
        else:
            result = measure(framework.stepper(work), args.seconds, args.paced)
        line = {"workload": name, "peer": args.peer, "version": framework.version} | result
        print(json.dumps(line), flush=True)


if __name__ == "__main__":
    main()
