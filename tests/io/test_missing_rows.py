import numpy as np
import pandas as pd
import pytest

import jaxfd
from jaxfd.io import text


@pytest.mark.parametrize("block", [50, 2**20])
@pytest.mark.parametrize("remark", ["", "# a remark\n"])
@pytest.mark.parametrize(("width", "sep"), [(1, ","), (3, ","), (3, "\t")])
def test_without_times_a_row_of_empty_cells_keeps_its_place(tmp_path, monkeypatch, block, remark, width, sep):
    monkeypatch.setattr(text, "BLOCK", block)
    x = np.random.default_rng(0).normal(size=(60, width)).round(3)
    x[[5, 30, 31, 32, 58, 59]] = np.nan
    lines = pd.DataFrame(x).add_prefix("c").to_csv(index=False, sep=sep).splitlines(keepends=True)
    (tmp_path / "run.csv").write_text("".join([*lines[:40], remark, *lines[40:]]))
    np.testing.assert_array_equal(jaxfd.read(tmp_path / "run.csv").values, x[:58])
