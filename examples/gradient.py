"""Differentiate through a detector: find the sensor gains that make a miscalibrated recording look healthy."""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxfd
from jaxfd import simulate


def main() -> None:
    model = jaxfd.fit(simulate.run(1.0, seed=0), method="linear")
    true_gains = np.float32([1, 1.05, 1, 1, 1, 1, 1])
    measured = simulate.run(0.2, seed=1).values * true_gains

    def loss(gains: jax.Array) -> jax.Array:
        return jnp.nanmean(jnp.log1p(jaxfd.score(model, measured / gains[None])))

    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, 100))

    @jax.jit
    def step(gains: jax.Array, state: optax.OptState) -> tuple[jax.Array, optax.OptState]:
        updates, state = optimiser.update(jax.grad(loss)(gains), state)
        return gains + updates, state

    gains = jnp.ones(len(model.channels))
    state = optimiser.init(gains)
    for _ in range(100):
        gains, state = step(gains, state)

    for name, found, true in zip(model.channels, gains.tolist(), true_gains, strict=True):
        print(f"{name}: {found:.3f} found, {true:.3f} true")


if __name__ == "__main__":
    main()
