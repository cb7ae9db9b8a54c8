"""Imports point one way."""

import ast
from pathlib import Path

import pytest

import jaxfd

ROOT = Path(jaxfd.__file__).parent
# A module may import those after it. The table in docs/architecture.md is this order.
TABLE = (Path(__file__).parents[1] / "docs" / "architecture.md").read_text("utf-8").split("## Layers")[1]
ORDER = [name for line in TABLE.split("\n\n")[2].splitlines() for name in line.split("`")[1::2]]
UPWARD = {("recording", "io"), ("stream", "io")}
PARTS = sorted({path.relative_to(ROOT).parts[0].removesuffix(".py") for path in ROOT.rglob("*.py")})


def imports(part):
    for path in [*ROOT.glob(f"{part}.py"), *ROOT.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("part", [part for part in PARTS if not part.startswith("__")])
def test_a_module_imports_only_those_below_it(part):
    names = list(imports(part))
    ours = {name.split(".")[1] for name in names if name.startswith("jaxfd.")} & set(PARTS)
    assert not [name for name in names if name.startswith("jax._src")]
    if part == "reference":
        assert ours <= {part}
        assert not [name for name in names if name.split(".")[0] in ("jax", "flax", "optax")]
    else:
        assert {other for other in ours if (part, other) not in UPWARD} <= set(ORDER[ORDER.index(part) :])


def test_every_public_name_exists():
    for name in dir(jaxfd):
        assert getattr(jaxfd, name).__doc__
