"""Regenerate the counterparts of the Deep PCA paper's figures, and the tables of docs/deep-pca.md."""

import argparse
from pathlib import Path

from examples.second_paper import figures, tables
from examples.second_paper.study import Study


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m examples.second_paper", description=__doc__)
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("second-paper"), help="folder for the figures"
    )
    parser.add_argument("--quick", action="store_true", help="shorter runs, fewer sizes and one seed")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)

    study = Study(options.quick)
    for table in (tables.fault_to_noise, tables.variants, tables.loads, tables.biases):
        tables.show(table.__doc__, table(study))
    for draw in (
        figures.denoising,
        figures.scalograms,
        figures.statistics,
        figures.sizes,
        figures.divergences,
    ):
        path = options.output / f"deep-pca-{draw.__name__}.png"
        draw(study).savefig(path, dpi=64, pil_kwargs={"optimize": True})
        print(path)


if __name__ == "__main__":
    main()
