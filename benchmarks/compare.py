"""Set two result files side by side, or draw one."""

import json
from pathlib import Path
from typing import Any

from benchmarks import machine
from benchmarks.tables import duration, markdown


def table(before: Path, after: Path) -> str:
    """A change within three times the rows' spreads, or 5%, is marked as noise."""
    results = [json.loads(path.read_text()) for path in (before, after)]
    old, new = ({row["name"]: row for row in result["rows"] if "ours" in row} for result in results)
    lines = []
    for name in old | new:
        pair = [rows.get(name) for rows in (old, new)]
        times = [duration(row["ours"]["median"]) if row else "not run" for row in pair]
        ratios = [f"{row['ratio']:.3g}x" if row and row["ratio"] else "" for row in pair]
        lines.append([name, *times, _change(*(row["ours"] for row in pair)) if all(pair) else "", *ratios])
    titles = [
        f"{when}: {machine.title(r['machine'])}" for when, r in zip(("before", "after"), results, strict=True)
    ]
    header = ["row", "before", "after", "change", "against peer before", "after"]
    return "\n".join([*titles, markdown(header, lines)])


def _change(old: dict[str, Any], new: dict[str, Any]) -> str:
    gain = old["median"] / new["median"]
    size = max(gain, 1 / gain)
    if size - 1 <= max(0.05, 1.5 * (old["spread"] + new["spread"])):
        return "noise"
    return f"{size:.2f}x {'faster' if gain > 1 else 'SLOWER'}"


def plot(result: dict[str, Any], path: Path) -> None:
    """Each speed row's ratio to its fastest peer, or for a sweep, time and memory against size."""
    from matplotlib.figure import Figure

    if result["kind"] == "growth":
        figure = Figure((11, 4.5), layout="constrained")
        for ax, key, label in zip(
            figure.subplots(1, 2), ("seconds", "memory"), ("seconds", "bytes"), strict=True
        ):
            for job in dict.fromkeys(row["job"] for row in result["rows"]):
                points = [(row["size"], max(row[key], 1e-9)) for row in result["rows"] if row["job"] == job]
                ax.loglog(*zip(*points, strict=True), "o-", label=job)
            ax.set(xlabel="size", ylabel=label)
        ax.legend(fontsize="small")
    else:
        rows = [row for row in result["rows"] if row.get("ratio")][::-1]
        figure = Figure((9, 1.2 + 0.2 * len(rows)), layout="constrained")
        ax = figure.subplots()
        colours = ["tab:blue" if row["met"] else "tab:orange" for row in rows]
        ax.barh([row["name"] for row in rows], [row["ratio"] - 1 for row in rows], left=1, color=colours)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(xscale="log", xlabel="speed over the fastest peer's; orange is short of its goal")
        ax.tick_params(axis="y", labelsize="small")
        ax.margins(y=0.005)
    figure.suptitle(machine.title(result["machine"]), fontsize="medium")
    figure.savefig(path)
