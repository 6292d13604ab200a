#!/usr/bin/env python3
"""Checks Tracewright against JAX, times it and its peers in turn, and prints the ratios.

compare.py                                        every workload that the Rust side has
compare.py lstm_small --set hidden=50 --rounds 5  one workload, at another size
compare.py --peers jax,torch                      without building Burn
"""

import argparse
import itertools
import json
import shlex
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate
from tqdm import tqdm

ROOT = Path(__file__).resolve().parents[2]
US = "tracewright"
PEERS = ["jax", "torch", "torch-compile", "burn"]
# The cargo arguments that build each Rust side.
CARGO = {
    US: ["bench", "--no-run", "--bench", "workloads"],
    "burn": ["build", "--release", "--manifest-path", "benches/burn/Cargo.toml"],
}
SKIPPED = {
    # It unrolls loops, so it would spend minutes on these.
    "torch-compile": {"neural_ode", "garch", "kalman"},
    # It has neither second derivatives nor `vmap`.
    "burn": {"pinn", "per_example"},
}


@dataclass
class Timing:
    """One line of a peer's output."""

    workload: str
    peer: str
    version: str
    first_call_ms: float
    step_us: float


def output(command: list[str]) -> list[str]:
    """The lines that a command prints. If it fails, so does the comparison."""
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"failed with status {done.returncode}: {shlex.join(command)}")
    return done.stdout.splitlines()


def prepare(peer: str) -> list[str]:
    """Builds a peer if it needs building, and returns the command that runs it."""
    if peer not in CARGO:
        return [sys.executable, str(Path(__file__).resolve().with_name("run.py")), peer]
    lines = output(["cargo", *CARGO[peer], "--message-format=json-render-diagnostics"])
    return [next(path for line in lines if (path := json.loads(line).get("executable")))]


def check(commands: dict[str, list[str]], arguments: list[str]) -> None:
    """Stops unless each Rust side reproduces JAX's losses and gradients."""
    with tempfile.TemporaryDirectory() as folder:
        output([*prepare("jax"), *arguments, "--export", folder])
        for peer in filter(CARGO.__contains__, commands):
            lines = output([*commands[peer], *arguments, "--check", folder])
            if errors := [json.loads(line)["relative_error"] for line in lines]:
                worst = max(errors)
                print(f"{peer} matches JAX; the largest relative error is {worst:.0e}", flush=True)


def duration(microseconds: float) -> str:
    units = [("s", 1e6), ("ms", 1e3)]
    unit, scale = next((u for u in units if microseconds >= u[1]), ("µs", 1.0))
    value = microseconds / scale
    return f"{value:.{(value < 10) + (value < 100)}f} {unit}"


def table(title: str, columns: list[str], samples: dict[tuple[str, str], list[float]]) -> str:
    """Median microseconds by workload and peer, then each peer's time over ours."""
    rows: dict[str, dict[str, float]] = defaultdict(dict)
    for (workload, peer), values in samples.items():
        rows[workload][peer] = statistics.median(values)
    lines = []
    for workload, times in rows.items():
        cells = [duration(times[peer]) if peer in times else "" for peer in columns]
        ours = times.pop(US)
        rivals = [times.get("jax"), min(times.values(), default=None)]
        ratios = ["" if time is None else f"{time / ours:.2f}x" for time in rivals]
        lines.append([workload, *cells, *ratios])
    headers = [title, *columns, "over JAX", "over fastest"]
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    return str(tabulate(lines, headers, tablefmt="pipe", colalign=alignment))


def report(timings: list[Timing], columns: list[str]) -> str:
    steps, first_calls = defaultdict(list), defaultdict(list)
    for timing in timings:
        steps[timing.workload, timing.peer].append(timing.step_us)
        first_calls[timing.workload, timing.peer].append(1e3 * timing.first_call_ms)
    versions = ", ".join(dict.fromkeys(f"{t.peer} {t.version}" for t in timings))
    tables = [table("Step", columns, steps), table("First call", columns, first_calls)]
    return "\n\n".join([*tables, f"A ratio is the peer's time over Tracewright's. {versions}."])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--peers", default=",".join(PEERS), help="default: %(default)s")
    parser.add_argument("--set", action="append", default=[], metavar="SIZE=VALUE")
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.5, help="per run; default: %(default)s")
    args = parser.parse_args()
    args.peers = args.peers.split(",")
    if unknown := [peer for peer in args.peers if peer not in PEERS]:
        parser.error(f"there is no peer `{unknown[0]}`: choose from {', '.join(PEERS)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    options = ["--device", args.device, "--seconds", str(args.seconds)]
    options += [word for pair in args.set for word in ("--set", pair)]
    commands = {US: prepare(US)}
    workloads = output([*commands[US], *args.workloads, *options, "--list"])
    commands |= {peer: prepare(peer) for peer in args.peers}
    check(commands, [*workloads, *options])

    # Peers take turns, so that a busy spell slows them alike. Each run is a fresh process, so that
    # no first call profits from an earlier workload.
    runs = [
        [*commands[peer], workload, *options]
        for _, workload, peer in itertools.product(range(args.rounds), workloads, commands)
        if workload not in SKIPPED.get(peer, ())
    ]
    timings = [Timing(**json.loads(output(run)[-1])) for run in tqdm(runs, disable=None)]
    print(f"\n{report(timings, list(commands))}")


if __name__ == "__main__":
    main()
