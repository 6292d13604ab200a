#!/usr/bin/env python3
"""Checks Tracewright against JAX, times it and its peers in turn, and prints the ratios.

compare.py                                        every workload that the Rust side has
compare.py lstm_small --set hidden=50 --rounds 5  one workload, at another size
compare.py --peers jax,torch                      without building Burn
compare.py --device cuda --peers jax,torch-compile --filling
"""

import argparse
import itertools
import json
import statistics
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path

from tabulate import tabulate
from tqdm import tqdm

from processes import Failure, built, in_turn, output

US = "tracewright"
PEERS = ["jax", "torch", "torch-compile", "burn"]
# The cargo arguments that build each Rust side.
CARGO = {
    US: ["bench", "--no-run", "--bench", "workloads"],
    "burn": ["build", "--release", "--manifest-path", "benches/burn/Cargo.toml"],
}
SKIPPED = {
    # It unrolls loops, so it would spend minutes on three of these, and it fails on the fused LSTM.
    "torch-compile": {"neural_ode", "garch", "kalman", "lstm_small", "lstm_large"},
    # It has neither second derivatives nor `vmap`.
    "burn": {"pinn", "per_example"},
}
# Sizes that keep a large GPU busy. A scalar recurrence has none.
FILLING = {
    "lstm_small": "batch=2048",
    "lstm_large": "batch=512 features=512 hidden=1024",
    "neural_ode": "batch=8192 hidden=64",
    "pinn": "points=262144 hidden=64",
    "per_example": "batch=8192",
    "mlp_small": "batch=65536",
    "mlp_wide": "batch=4096 widths=[4096,4096,4096,10]",
    "transformer": "batch=16 length=512 width=512 heads=8 layers=4 vocab=8192",
    "cnn": "batch=256 size=64 channels=[3,64,128]",
    "gnn": "nodes=200000 edges=2000000 width=128",
    "click_through": "batch=16384 width=64",
}


@dataclass
class Timing:
    """One line of a peer's output."""

    workload: str
    peer: str
    version: str
    first_call_ms: float
    step_us: float


def prepare(peer: str, device: str) -> list[str]:
    """Builds a peer if it needs building, and returns the command that runs it."""
    if peer not in CARGO:
        return [sys.executable, str(Path(__file__).resolve().with_name("run.py")), peer]
    features = [] if device == "cpu" else ["--features", device]
    return [built([*CARGO[peer], *features])]


def check(commands: dict[str, list[str]], jax: list[str], arguments: list[str]) -> float:
    """Our largest relative error from JAX's loss and gradients. Fails if a Rust side is off."""
    with tempfile.TemporaryDirectory() as folder:
        output([*jax, *arguments, "--export", folder])
        errors = {
            peer: output([*commands[peer], *arguments, "--check", folder])
            for peer in filter(CARGO.__contains__, commands)
        }
    return float(json.loads(errors[US][0])["relative_error"])


def duration(microseconds: float) -> str:
    units = [("s", 1e6), ("ms", 1e3)]
    unit, scale = next((u for u in units if microseconds >= u[1]), ("µs", 1.0))
    value = microseconds / scale
    return f"{value:.{(value < 10) + (value < 100)}f} {unit}"


def table(
    title: str,
    columns: list[str],
    samples: dict[tuple[str, str], list[float]],
    errors: dict[str, str] | None = None,
) -> str:
    """Our error if it is given, median microseconds by peer, then each peer's time over ours."""
    rows: dict[str, dict[str, float]] = defaultdict(dict)
    for (case, peer), values in samples.items():
        rows[case][peer] = statistics.median(values)
    lines = []
    for case, times in rows.items():
        cells = [duration(times[peer]) if peer in times else "" for peer in columns]
        ours = times.pop(US, None)
        rivals = [times.get("jax"), min(times.values(), default=None)]
        ratios = [f"{time / ours:.2f}x" if time and ours else "" for time in rivals]
        lines.append([case, *([errors[case]] if errors else []), *cells, *ratios])
    headers = [title, *(["error"] if errors else []), *columns, "over JAX", "over fastest"]
    alignment = ["left"] + ["right"] * (len(headers) - 1)
    return str(tabulate(lines, headers, "pipe", colalign=alignment, disable_numparse=True))


def report(timings: list[Timing], columns: list[str], errors: dict[str, str], jobs: int) -> str:
    steps, first_calls = defaultdict(list), defaultdict(list)
    for timing in timings:
        steps[timing.workload, timing.peer].append(timing.step_us)
        first_calls[timing.workload, timing.peer].append(1e3 * timing.first_call_ms)
    versions = ", ".join(dict.fromkeys(f"{t.peer} {t.version}" for t in timings))
    tables = [table("Step", columns, steps, errors), table("First call", columns, first_calls)]
    # First calls that shared the processor say little.
    tables = tables if jobs == 1 else tables[:1]
    legend = (
        "The error is Tracewright's largest in the loss or a gradient, relative to JAX's. "
        f"A ratio is the peer's time over Tracewright's. {versions}."
    )
    return "\n\n".join([*tables, legend])


def over_fastest(timings: list[Timing]) -> dict[str, tuple[str, float]]:
    """For each workload that we and a peer have run, the fastest peer and its time over ours."""
    steps: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for timing in timings:
        steps[timing.workload][timing.peer].append(timing.step_us)
    ratios = {}
    for workload, sides in steps.items():
        medians = {peer: statistics.median(times) for peer, times in sides.items()}
        if (ours := medians.pop(US, None)) and medians:
            fastest = min(medians, key=medians.__getitem__)
            ratios[workload] = (fastest, medians[fastest] / ours)
    return ratios


def memory(ours: list[str], jax: list[str], cases: dict[str, list[str]]) -> str:
    """The kilobytes that each side's compiled step takes beside its arguments and results."""
    lines = []
    for case, words in tqdm(cases.items(), disable=None):
        sizes = [
            json.loads(output([*side, *words, "--memory"])[-1])["bytes"] for side in (ours, jax)
        ]
        lines.append([case, *(round(size / 1e3) for size in sizes), sizes[0] / sizes[1]])
    return str(tabulate(lines, ["Temporaries, kB", US, "jax", "ratio"], "pipe", ".2f", ","))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*")
    parser.add_argument("--peers", help=f"default: {','.join(PEERS)}; on a GPU, not burn")
    parser.add_argument("--set", action="append", default=[], metavar="SIZE=VALUE")
    parser.add_argument("--device", choices=["cpu", "cuda", "wgpu"], default="cpu")
    parser.add_argument("--filling", action="store_true", help="add sizes that fill a GPU")
    parser.add_argument("--built", metavar="PATH", help="the workloads benchmark, if it is built")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--seconds", type=float, default=1.5, help="per run; default: %(default)s")
    parser.add_argument("--memory", action="store_true", help="compare temporaries with JAX's")
    parser.add_argument("--chart", type=Path, metavar="SVG", help="draw the ratios")
    parser.add_argument("--jobs", type=int, default=1, help="runs that compile at once; default: 1")
    args = parser.parse_args()
    usual = [
        peer for peer in PEERS if peer not in CARGO or (args.device == "cpu" and not args.memory)
    ]
    args.peers = args.peers.split(",") if args.peers else usual
    if unknown := [peer for peer in args.peers if peer not in PEERS]:
        parser.error(f"there is no peer `{unknown[0]}`: choose from {', '.join(PEERS)}")
    if min(args.rounds, args.jobs) < 1:
        parser.error("--rounds and --jobs must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    # The Python peers have no wgpu, and are then on the CPU.
    theirs = ["--device", "cpu" if args.device == "wgpu" else args.device]
    ours = [args.built] if args.built else prepare(US, args.device)
    commands = {US: [*ours, "--device", args.device]}
    commands |= {peer: [*prepare(peer, "cpu"), *theirs] for peer in args.peers}

    def arguments(workload: str, sizes: list[str]) -> list[str]:
        pairs = [word for pair in [*sizes, *args.set] for word in ("--set", pair)]
        return [workload, *pairs, "--seconds", str(args.seconds)]

    workloads = output([*commands[US], *args.workloads, "--list"])
    cases = {workload: arguments(workload, []) for workload in workloads}
    for workload in filter(FILLING.__contains__, workloads if args.filling else []):
        cases[f"{workload}, filling"] = arguments(workload, FILLING[workload].split())
    jax = [*prepare("jax", "cpu"), *theirs]
    if args.memory:
        print(memory(commands[US], jax, cases))
        return

    # A failure costs one cell, and each figure is logged at once in case time runs out.
    failures: list[Failure] = []

    def error(words: list[str]) -> str:
        try:
            return f"{check(commands, jax, words):.0e}"
        except Failure as failure:
            failures.append(failure)
            return "FAILED"

    with ThreadPoolExecutor(args.jobs) as pool:
        errors = dict(zip(cases, pool.map(error, cases.values()), strict=True))
    print(json.dumps(errors), file=sys.stderr)

    # Peers take turns, so that a busy spell slows them alike. Each run is a fresh process, so that
    # no first call profits from an earlier workload.
    runs = [
        (case, [*commands[peer], *cases[case]])
        for _, case, peer in itertools.product(range(args.rounds), cases, commands)
        if cases[case][0] not in SKIPPED.get(peer, ())
    ]
    lines, timings = in_turn([command for _, command in runs], args.jobs), []
    for (case, _), line in zip(tqdm(runs, disable=None), lines, strict=True):
        if isinstance(line, Failure):
            failures.append(line)
            continue
        timings.append(Timing(**json.loads(line) | {"workload": case}))
        tqdm.write(json.dumps(asdict(timings[-1])), sys.stderr)
    print(report(timings, list(commands), errors, args.jobs))
    if ratios := over_fastest(timings):
        mean = statistics.geometric_mean(ratio for _, ratio in ratios.values())
        print(f"The geometric mean over the fastest is {mean:.2f}x.")
        if args.chart:
            # Only this needs Matplotlib, which a machine with a GPU may lack.
            from chart import draw

            draw(ratios, args.chart)
    if args.device == "wgpu":
        print("Only Tracewright ran on wgpu. The peers ran on the CPU.")
    sys.exit("\n".join(map(str, failures)) or None)


if __name__ == "__main__":
    main()
