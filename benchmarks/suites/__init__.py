"""One module per feature. Each has `cases(quick)`, which yields `(name, build)`; `build()` returns a `Job`."""
