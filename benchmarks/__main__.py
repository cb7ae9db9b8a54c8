"""Time jaxfd beside its peers. With `quality` as the first word, measure how well it detects."""

import argparse
import json
from pathlib import Path

from benchmarks import machine
from benchmarks.tables import markdown


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", help="regular expressions that pick rows; all by default")
    parser.add_argument("--device", choices=["cpu", "gpu", "tpu"], help="default: whichever JAX finds")
    parser.add_argument("--cores", type=int, default=1, help="CPU cores for every contender (default 1)")
    parser.add_argument("--quick", action="store_true", help="fewer sizes and shorter timings")
    parser.add_argument("--no-peers", action="store_true", help="time jaxfd alone")
    parser.add_argument("--method", default="cfan,linear", help="for quality: the methods, as a,b")
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    options = parser.parse_intermixed_args()
    machine.restrict(options.cores, options.device)

    if options.rows[:1] == ["quality"]:
        from benchmarks import quality as kind

        rows = list(kind.run(options.rows[1:], options.method.split(",")))
    else:
        from benchmarks import speed as kind

        rows = list(kind.run(options.rows, options.quick, not options.no_peers))
    about = machine.describe()
    print(f"{about['device']}, {about['cores']} core(s) of {about['cpu']}, JAX {about['versions']['jax']}")
    print(markdown(kind.COLUMNS, map(kind.cells, rows)))
    if options.json:
        options.json.write_text(json.dumps({"machine": about, "rows": rows}, indent=1) + "\n")


if __name__ == "__main__":
    main()
