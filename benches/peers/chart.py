"""The README's chart of the comparison."""

from pathlib import Path

from matplotlib import pyplot


def draw(ratios: dict[str, tuple[str, float]], path: Path) -> None:
    """Saves a bar for each workload, from its fastest peer and that one's time over ours."""
    rows = sorted(ratios.items(), key=lambda row: row[1][1])
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tracewright"})
    figure, axes = pyplot.subplots(figsize=(7, 4), layout="constrained")
    axes.barh(
        [workload for workload, _ in rows],
        [ratio - 1 for _, (_, ratio) in rows],
        left=1,
        color=["tab:blue" if ratio >= 1 else "tab:red" for _, (_, ratio) in rows],
    )
    for row, (_, (peer, ratio)) in enumerate(rows):
        axes.text(1.03 * max(ratio, 1), row, f"{ratio:.2f}x {peer}", va="center")
    axes.set_xscale("log", base=2)
    axes.set_xlim(min(0.8, *(0.9 * ratio for _, ratio in ratios.values())), 2.5 * rows[-1][1][1])
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("The fastest peer's time for a training step, over Tracewright's")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})
