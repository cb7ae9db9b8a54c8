"""Regenerate the counterparts of the Cycle-Flow paper's Tables 4–7 and Figures 10–17."""

import argparse
from pathlib import Path

from examples.first_paper import protocol
from examples.first_paper.figures import BUDGETS, figures
from examples.first_paper.measure import Results, measure
from examples.first_paper.tables import tables


def write(results: Results, plan: protocol.Plan, folder: Path) -> str:
    """Save the figures and the tables, and return the tables."""
    for name, figure in figures(results, plan):
        figure.savefig(folder / f"cycle-flow-{name}.png", dpi=80)
    parts = []
    for budget in BUDGETS:
        parts.append(f"## The {budget} budget")
        parts.extend(f"**{title}**\n\n{table}" for title, table in tables(results, plan, budget))
    text = "\n\n".join(parts) + "\n"
    (folder / "tables.md").write_text(text, encoding="utf-8")
    return text


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.first_paper", description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("first-paper"), help="folder for the results"
    )
    parser.add_argument(
        "--quick", action="store_true", help="one seed and short runs, to check that it works"
    )
    options = parser.parse_args(arguments)
    options.output.mkdir(parents=True, exist_ok=True)
    plan = protocol.QUICK if options.quick else protocol.Plan()
    print(write(measure(plan), plan, options.output))


if __name__ == "__main__":
    main()
