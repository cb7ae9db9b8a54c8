"""A fitted detector."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfd.recording import listing
from jaxfd.stages.base import Carry, Chain, Count, Stage, static
from jaxfd.stages.predict import Predict
from jaxfd.stages.scale import Scale


class Model(Stage):
    """An immutable pytree, and a stage from sensor rows, (time, channel), to scores, (time,).

    pipeline: takes rows less `centre`, and gives one column of scores.
    rate:     rows per second, or NaN where the healthy data had no times.
    locators: for each condition, the filter by which events are traced to channels.
    notes:    what fitting found and what `adapt` needs, by name. They never hold rows of a recording.
    options:  the method's options, as pairs of name and value.
    """

    pipeline: Chain
    centre: jax.Array
    rate: jax.Array
    locators: tuple[Predict, ...]
    notes: dict[str, jax.Array]
    method: str = static()
    options: tuple[tuple[str, Any], ...] = static()
    far: float = static()
    channels: tuple[str, ...] = static()
    named: bool = static()

    @property
    def memory(self) -> int:
        return self.pipeline.memory

    @property
    def delay(self) -> int:
        return self.pipeline.delay

    @property
    def spread(self) -> jax.Array:
        """Each channel's healthy standard deviation, by which the pipeline scales it."""
        stages = self.pipeline.stages
        return next(stage.spread for stage in stages if isinstance(stage, Scale))

    @property
    def supported_far(self) -> float:
        """The lowest false-alarm rate that the healthy rows can show. Below it, limits are extrapolated."""
        return 1 / float(np.min(self.notes["rows"]))

    def centred(self, x: jax.Array) -> jax.Array:
        return (x - jnp.expand_dims(self.centre, 0)).astype(jnp.float32)

    def init(self, block: jax.Array) -> Carry:
        return self.pipeline.init(self.centred(block))

    def step(self, carry: Carry, block: jax.Array, count: Count = None) -> tuple[Carry, jax.Array]:
        carry, scores = self.pipeline.step(carry, self.centred(block), count)
        return carry, scores[:, 0]

    def describe(self) -> dict[str, str]:
        """How the model was fitted, in words."""
        notes = {name: np.asarray(value) for name, value in self.notes.items()}
        facts = {"method": self.method, "channels": listing(self.channels, 60)}
        if not np.isnan(self.rate):
            facts["sampling rate"] = f"{float(self.rate):.6g} Hz"
        facts["healthy rows"] = " + ".join(f"{rows:,.0f}" for rows in notes["rows"])
        if notes["unused rows"].any():
            facts["left out"] = (
                f"{notes['unused rows'].sum():,.0f} rows that are missing, wild or labelled faulty"
            )
        facts["false-alarm rate"] = (
            f"{100 * self.far:.3g}% asked; the rows can show {100 * self.supported_far:.2g}%"
        )
        if "drifting" in notes and notes["drifting"].any():
            names = [name for name, drifts in zip(self.channels, notes["drifting"], strict=True) if drifts]
            facts["drifting"] = f"{listing(names, 60)} (changes are watched, levels are not)"
        facts |= {name: f"{value:.4g}" for name, value in notes.items() if value.ndim == 0}
        facts["delay"] = f"{self.delay} rows"
        return facts

    def __repr__(self) -> str:
        if not isinstance(self.centre, jax.Array) or isinstance(self.centre, jax.core.Tracer):
            return f"Model({self.method}, abstract)"
        if self.centre.ndim > 1:
            return f"Model({self.method}, a stack of shape {self.centre.shape[:-1]})"
        return "\n".join(["Model", *(f"  {name}: {fact}" for name, fact in self.describe().items())])
