"""Float64 NumPy counterparts of the JAX code: the oracle of the tests and the baseline of the benchmarks."""
