"""Differentiate through a detector: find the gain error of a current sensor by descending the mean score."""

import jax
import jax.numpy as jnp
import optax

import jaxfd
from jaxfd import simulate

TRUE_GAIN, STEPS = 1.05, 100


def main() -> None:
    model = jaxfd.fit(simulate.run(1.0, seed=0), method="linear")
    sensor = model.channels.index("i_sb")
    measured = jnp.asarray(simulate.run(0.2, seed=1).values).at[:, sensor].multiply(TRUE_GAIN)

    def mean_score(gain: jax.Array) -> jax.Array:
        return jnp.nanmean(jaxfd.score(model, measured.at[:, sensor].divide(gain)))

    optimiser = optax.adam(optax.cosine_decay_schedule(3e-3, STEPS))

    def step(carry: tuple, _: None) -> tuple[tuple, jax.Array]:
        gain, state = carry
        score, slope = jax.value_and_grad(mean_score)(gain)
        change, state = optimiser.update(slope, state)
        return (gain + change, state), score

    start = jnp.float32(1)
    (gain, _), scores = jax.lax.scan(step, (start, optimiser.init(start)), length=STEPS)
    print(f"mean score {scores[0]:.2f} -> {scores[-1]:.2f}; gain {gain:.3f} found, {TRUE_GAIN:.3f} true")


if __name__ == "__main__":
    main()
