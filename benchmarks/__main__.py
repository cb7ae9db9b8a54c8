"""Time jaxfd beside its peers. The first word may name another job:

quality [CASE...]    how well each method detects
isolation [CASE...]  how often faults are named right
latency              the median and 99th percentile of Stream.push
growth [JOB...]      how time and peak memory grow with the input
accelerator          agreement with the reference and timings, in under eight minutes, with no extras
compare OLD NEW      two result files side by side
pages                rewrite the figures in docs/ from benchmarks/results/
"""

import argparse
import contextlib
import importlib
import json
import re
import shlex
import sys
from pathlib import Path

from benchmarks import compare, machine
from benchmarks.tables import markdown

JOBS = ("quality", "isolation", "latency", "growth", "accelerator", "compare", "pages")
ACCELERATOR_ROWS = [
    r"^detector/.* (score (100,000|1,000,003) × 7|detect 1,000,003)",
    r"^dtw/(distance 1000$|pairwise(?!.*float64))",
    r"^flows/(train(?!.*compiled)|log_prob 1,000,003)",
    r"^fleet/.*score",
    r"^fnr/detect 120",
    r"^kde/limit 1000000$",
    r"^pca/(fit|statistics) 1000000 ",
    r"^simulate/\d+ vmapped",
    r"^wavelets/(wavedec 7×1000000|waverec 7×1000000|cwt 60001).*float32",
]


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks", None, __doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("rows", nargs="*", help="regular expressions that pick rows; all by default")
    parser.add_argument("--device", choices=["cpu", "gpu", "tpu"], help="default: whichever JAX finds")
    parser.add_argument(
        "--cores", type=int, help="CPU cores for every contender; 1, or all beside an accelerator"
    )
    parser.add_argument("--quick", action="store_true", help="fewer sizes and shorter timings")
    parser.add_argument("--no-peers", action="store_true", help="time jaxfd alone")
    parser.add_argument(
        "--method", help="for quality and isolation: the methods, as a,b. See docs/benchmarks.md"
    )
    parser.add_argument("--json", type=Path, help="also write the figures to this file")
    parser.add_argument("--plot", type=Path, help="also draw them to this file")
    parser.add_argument("--trace", type=Path, help="write a profiler trace of each row into this folder")
    options = parser.parse_intermixed_args()
    job = options.rows.pop(0) if options.rows and options.rows[0] in JOBS else "speed"

    if job == "compare":
        if len(options.rows) != 2:
            parser.error("compare takes two result files")
        print(compare.table(*map(Path, options.rows)))
        return 0
    if job == "pages":
        from benchmarks import pages

        pages.write()
        return 0

    on_accelerator = job == "accelerator" or options.device in ("gpu", "tpu")
    machine.restrict(options.cores or (None if on_accelerator else 1), options.device)
    import jax

    from benchmarks import speed

    try:
        jax.devices(options.device)
    except (RuntimeError, AssertionError):
        print(f"not run: JAX finds no {options.device}")
        return 1
    name = "speed" if job == "accelerator" else job
    kind = importlib.import_module(f"benchmarks.{name}")
    methods = re.split(r",(?![^(]*\))", options.method or ("cfan,linear" if job == "quality" else "cfan"))
    timing = (options.quick, not options.no_peers, options.trace)
    arguments = {
        "speed": (options.rows, *timing),
        "accelerator": (options.rows or ACCELERATOR_ROWS, *timing, 420),
        "growth": (options.rows, options.quick),
        "latency": (options.quick,),
    }
    rows = []
    with contextlib.suppress(KeyboardInterrupt):  # Ctrl-C keeps the rows that are done.
        for row in kind.run(*arguments.get(job, (options.rows, methods))):
            rows.append(row)
    if not rows:
        parser.error(f"no row matches {' '.join(options.rows)}")
    result = {"kind": name, "command": _command(), "machine": machine.describe(), "rows": rows}
    print(machine.title(result["machine"]), markdown(kind.COLUMNS, map(kind.cells, rows)), sep="\n")
    if options.json:
        options.json.write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n", "utf-8")
    if options.plot and name in ("speed", "growth"):
        compare.plot(result, options.plot)
    return int(any(map(speed.wrong, rows)))


def _command() -> str:
    """As typed, less the places that it writes to."""
    words, writes = sys.argv[1:], ("--json", "--plot", "--trace")
    kept = [
        w
        for w, before in zip(words, ["", *words], strict=False)
        if not (w.startswith(writes) or before in writes)
    ]
    return shlex.join(["python", "-m", "benchmarks", *kept])


if __name__ == "__main__":
    sys.exit(main())
