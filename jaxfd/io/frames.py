"""pandas and Polars frames, and Arrow tables, as recordings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from jaxfd.io.columns import recordings
from jaxfd.io.table import Options, Table
from jaxfd.recording import Recording


def from_frame(frame: Any, channels: Sequence[str] | None) -> Recording:
    """The columns have the same roles as a file's. A pandas index counts if it is named or holds times."""
    if hasattr(frame, "collect") and not hasattr(frame, "iloc"):
        frame = frame.collect()
    if len(frame.shape) == 1:
        frame = frame.to_frame()
    if not frame.shape[1]:
        raise ValueError("the frame has no columns")
    if hasattr(frame, "iloc"):
        numbered = list(frame.columns) == list(range(frame.shape[1]))
        names = ["" if numbered else str(name) for name in frame.columns]
        columns = [_from_pandas(series) for _, series in frame.items()]
        if frame.index.nlevels == 1 and (frame.index.name is not None or frame.index.dtype.kind in "mMf"):
            names.append(str(frame.index.name or "time"))
            columns.append(_from_pandas(frame.index))
            table = Table(names, columns, index=len(names) - 1)
            return next(recordings(table, Options(channels)))
    elif isinstance(frame, pa.Table | pa.RecordBatch):
        names, columns = frame.column_names, frame.columns
    else:
        numbered = frame.columns == [f"column_{i}" for i in range(frame.width)]
        names = [""] * frame.width if numbered else frame.columns
        columns = [series.to_arrow() for series in frame.get_columns()]
    return next(recordings(Table(names, columns), Options(channels)))


def _from_pandas(series: Any) -> Any:
    if series.dtype in (np.float32, np.float64):
        return series.to_numpy()
    if series.dtype.kind == "c":
        raise ValueError(f"expected real numbers, but column {series.name!r} is complex")
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Numbers and text in one column.
        return pa.array(series.astype("string"), from_pandas=True)
