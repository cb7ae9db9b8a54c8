"""Training and scoring at the first paper's network sizes: seven channels, given the row before."""

import functools

import jax
import numpy as np

from benchmarks.harness import Cases, Job
from jaxfd import flows
from jaxfd.device import by_platform
from jaxfd.reference import cfan as reference

D = 7
FLOW = flows.CouplingFlow(D, context=D)
OBJECTIVE = flows.CycleFlow(FLOW)


def cases(quick: bool) -> Cases:
    for batch, goal in [(32, 5), (128, 2.5), (1000, 1)]:
        yield f"train 100 steps, batch {batch}", functools.partial(training, batch, goal)
    if not quick:
        yield "train 100 steps, batch 32, compiled peer", functools.partial(training, 32, 2, compiled=True)
        yield "train 100 steps, batch 32, 16 seeds", seeds
    for rows in [100_000] if quick else [1000, 100_000, 1_000_003]:
        yield f"log_prob {rows:,} rows", functools.partial(scoring, rows, not quick and rows <= 100_000)


def _rows(count: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(count, 2 * D)).astype(np.float32)


def training(batch: int, goal: float, compiled: bool = False) -> Job:
    schedule, rows, key = flows.Schedule(steps=100, batch=batch, every=100), _rows(10_000), jax.random.key(0)

    def twin():
        from benchmarks import twins

        params = OBJECTIVE.init(key)
        weights = FLOW.apply(params["flow"], method="weights")
        judges = OBJECTIVE.discriminators.apply(params["discriminators"], method="weights")
        return twins.trainer(weights, judges, rows, D, schedule, OBJECTIVE.weight, compiled)

    return Job(
        lambda rows: flows.train(OBJECTIVE, key, rows, schedule=schedule).losses["likelihood"],
        (rows,),
        {f"PyTorch {'compiled' if compiled else 'eager'} f32": twin},
        goal=goal,
    )


def seeds() -> Job:
    schedule = flows.Schedule(steps=100, batch=32, every=100)

    def one(seed, rows):
        return flows.train(OBJECTIVE, jax.random.key(seed), rows, schedule=schedule).losses["likelihood"]

    return Job(jax.jit(jax.vmap(one, (0, None))), (np.arange(16), _rows(10_000)), sharded=(0,))


def scoring(rows: int, with_compiled: bool) -> Job:
    rng = np.random.default_rng(1)
    shapes = jax.eval_shape(lambda: FLOW.init(jax.random.key(0), method="weights"))
    params = jax.tree.map(lambda leaf: 0.08 * rng.normal(size=leaf.shape).astype(np.float32), shapes)
    weights = FLOW.apply(params, method="weights")
    x, context = (np.ascontiguousarray(part) for part in np.split(_rows(rows), 2, axis=1))

    def in_numpy(dtype):
        z, log_det = reference.couplings(
            weights, x.astype(dtype, copy=False), context.astype(dtype, copy=False)
        )
        return log_det - 0.5 * np.sum(z**2 + np.log(2 * np.pi, dtype=dtype), axis=1)

    def twin(compiled):
        from benchmarks import twins

        return twins.scorer(weights, x, context, by_platform(cpu=1000, accelerator=2**18), compiled)

    peers = {"NumPy f32": lambda: lambda: in_numpy(np.float32), "PyTorch eager f32": lambda: twin(False)}
    if with_compiled:
        peers |= {"PyTorch compiled f32": lambda: twin(True), "FlowJAX f32": lambda: _flowjax(x, context)}
    return Job(
        jax.jit(functools.partial(FLOW.apply, method="log_prob")),
        (params, x, context),
        peers,
        reference=lambda: in_numpy(np.float64),
        flops=2.0 * rows * sum(kernel.size for kernel, _ in weights),
        share_goal=0.8 if rows >= 100_000 else None,
    )


def _flowjax(x: np.ndarray, context: np.ndarray):
    """Its couplings have one network for `s` and `t`; a width of 143 gives it as many weights as our two of 100."""
    import equinox
    from flowjax.distributions import StandardNormal
    from flowjax.flows import coupling_flow

    flow = coupling_flow(
        jax.random.key(0), base_dist=StandardNormal((D,)), cond_dim=D, flow_layers=4, nn_width=143, nn_depth=2
    )
    log_prob, rows = (
        equinox.filter_jit(lambda flow, *rows: flow.log_prob(*rows)),
        jax.device_put((x, context)),
    )
    return lambda: (log_prob(flow, *rows), 0)  # Its weights are its own, so the result is not to be compared.
