#!/usr/bin/env python3
"""Times each family of operations and each layer beside eager PyTorch, and lists the worst.

sweep.py                      every case, in every way that it can be called
sweep.py sin conv --compiled  two cases, as compiled models only
"""

import argparse
import functools
import json
import statistics
import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from tabulate import tabulate
from torch import nn
from torch.nn import functional
from tqdm import tqdm

from interface import Tensor
from processes import built, output

type Function = Callable[[Tensor], Tensor]


def scattered(rows: int, bound: int) -> Tensor:
    return torch.tensor([row * row * 31 % bound for row in range(rows)])


def eye(x: Tensor) -> Tensor:
    return torch.eye(len(x), dtype=x.dtype)


# The functions of benches/sweep/cases.rs.
OPERATIONS: dict[str, Function] = {
    "arithmetic": lambda x: x * x + x * 0.5 - 1.0,
    "broadcast": lambda x: x * x[:1] + x[:, :1],
    "exp": torch.exp,
    "ln": lambda x: (x.abs() + 1.0).log(),
    "sqrt": lambda x: (x.abs() + 1.0).sqrt(),
    "tanh": torch.tanh,
    "sin": torch.sin,
    "atan": torch.atan,
    "powf": lambda x: (x.abs() + 1.0) ** 1.7,
    "gelu": functional.gelu,
    "softplus": functional.softplus,
    "select": lambda x: torch.where(x > 0, x, x * 0.1),
    "sum": torch.sum,
    "sum_rows": lambda x: x.sum(1),
    "sum_columns": lambda x: x.sum(0),
    "max_rows": lambda x: x.amax(1),
    "variance": lambda x: x.var(0, correction=0),
    "argmax": lambda x: x.gather(1, x.argmax(1, keepdim=True)),
    "softmax": lambda x: x.softmax(1),
    "cumsum": lambda x: x.cumsum(1),
    "sort": lambda x: x.sort(1)[0],
    "top_k": lambda x: x.topk(4, 1)[0],
    "concat": lambda x: torch.cat([x[:, 1:], x.flip(0)], 1),
    "dropout": lambda x: functional.dropout(x, 0.3),
    "gram": lambda x: x.T @ x,
    "matrix_vector": lambda x: x @ x[0],
    "batched_matmul": lambda x: x @ x.mT,
    "cholesky": lambda x: torch.linalg.cholesky(x @ x.T + eye(x)),
    "solve": lambda x: torch.linalg.solve(x + eye(x) * len(x), x[:, :4]),
    "max_pool": lambda x: functional.max_pool2d(x, 2),
    "avg_pool": lambda x: functional.avg_pool2d(x, 2),
}
# Each makes indices or a layer from the input's shape, and applies that.
LAYERS: dict[str, tuple[Callable[..., Any], Callable[[Any, Tensor], Tensor]]] = {
    "gather": (lambda r, _: scattered(2 * r, r), lambda rows, x: x.index_select(0, rows)),
    "scatter": (
        lambda r, _: scattered(r, r),
        lambda rows, x: x.new_zeros(x.shape).index_add(0, rows, x),
    ),
    "cross_entropy": (scattered, lambda labels, x: functional.cross_entropy(x, labels)),
    "linear": (lambda _, c: nn.Linear(c, c), nn.Module.__call__),
    "layer_norm": (lambda _, c: nn.LayerNorm(c), nn.Module.__call__),
    "batch_norm": (lambda _, c, *__: nn.BatchNorm2d(c), nn.Module.__call__),
    "group_norm": (lambda _, c, *__: nn.GroupNorm(1, c), nn.Module.__call__),
    "conv": (lambda _, c, *__: nn.Conv2d(c, c, 3, padding=1), nn.Module.__call__),
    "depthwise_conv": (lambda _, c, *__: nn.Conv2d(c, c, 3, groups=c), nn.Module.__call__),
    "conv_transpose": (lambda _, c, *__: nn.ConvTranspose2d(c, c, 2, 2), nn.Module.__call__),
    "lstm": (lambda *s: nn.LSTM(s[2], s[2], batch_first=True), lambda layer, x: layer(x)[0]),
    "gru": (lambda *s: nn.GRU(s[2], s[2], batch_first=True), lambda layer, x: layer(x)[0]),
    "attention": (
        lambda *s: nn.MultiheadAttention(s[2], 4 - s[2] % 2, batch_first=True),
        lambda layer, x: layer(
            x, x, x, need_weights=False, is_causal=True, attn_mask=x.new_zeros([x.shape[1]] * 2)
        )[0],
    ),
}


def microseconds(call: Callable[[], object], seconds: float) -> float:
    """The median of at least three calls after the first."""
    call()
    times: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


@functools.cache
def peer(
    case: str, shape: tuple[int, ...], dtype: str, transposed: bool, backward: bool, seconds: float
) -> float:
    kind = torch.float32 if dtype == "f32" else torch.float64
    x = torch.randn(shape, dtype=kind)
    x = (x.mT.contiguous().mT if transposed else x).requires_grad_(backward)
    function, leaves = OPERATIONS.get(case), [x]
    if function is None:
        held = LAYERS[case][0](*shape)
        leaves += held.to(kind).parameters() if isinstance(held, nn.Module) else []
        function = functools.partial(LAYERS[case][1], held)
    with torch.set_grad_enabled(backward):
        if backward:
            return microseconds(
                lambda: torch.autograd.grad(function(x).square().sum(), leaves), seconds
            )
        return microseconds(lambda: function(x), seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("cases", nargs="*")
    parser.add_argument("--compiled", action="store_true", help="time only compiled calls")
    parser.add_argument("--built", metavar="PATH", help="the sweep benchmark, if it is built")
    parser.add_argument(
        "--seconds", type=float, default=0.005, help="per call; default: %(default)s"
    )
    args = parser.parse_args()
    command = [args.built or built(["bench", "--no-run", "--bench", "sweep"]), *args.cases]
    lines = output([*command, "--seconds", str(args.seconds), *["--compiled"] * args.compiled])

    # By way of calling, then by case: each ratio, with the input that it is for.
    ratios: dict[str, dict[str, list[tuple[float, str]]]] = defaultdict(lambda: defaultdict(list))
    for line in map(json.loads, tqdm(lines, disable=None)):
        case, shape, dtype, turned, back = map(
            line.get, ["case", "shape", "dtype", "transposed", "backward"]
        )
        theirs = peer(case, tuple(shape), dtype, turned, back, args.seconds)
        # Two lanes are set against two calls.
        ratio = theirs * (2 if line["way"] == "vmap" else 1) / line["us"]
        label = f"{dtype}{shape}{' transposed' * turned}{' backward' * back}"
        ratios[line["way"]][case].append((ratio, label))

    summary = []
    for way, cases in ratios.items():
        every = [ratio for timings in cases.values() for ratio, _ in timings]
        slow = sum(ratio < 0.8 for ratio in every)
        summary.append([way, len(every), statistics.geometric_mean(every), slow, min(every)])
        worst = sorted(
            (*min(timings), case, sum(r < 0.8 for r, _ in timings))
            for case, timings in cases.items()
        )
        rows = [[case, ratio, label, count] for ratio, label, case, count in worst if count]
        print(tabulate(rows, [way, "worst", "at", "under 0.8"], "pipe", ".2f"), end="\n\n")
    print(
        tabulate(summary, ["Way", "timings", "geometric mean", "under 0.8", "worst"], "pipe", ".2f")
    )
    print(f"\nA ratio is the time of PyTorch {torch.__version__} over Tracewright's.")


if __name__ == "__main__":
    main()
