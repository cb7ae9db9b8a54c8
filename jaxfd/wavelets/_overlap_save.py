"""Run a signal through many FIR filters, block by block in the frequency domain."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxfd.wavelets._signal import extend


def convolve(x, taps, mode):
    n, reach = x.shape[-1], taps.shape[-1] // 2
    size = 1 << (n + 2 * reach - 1).bit_length()
    spectrum = jnp.fft.fft(extend(x, reach, reach, mode), size)
    return lax.map(
        lambda h: jnp.fft.ifft(spectrum * jnp.fft.fft(h, size))[..., 2 * reach : 2 * reach + n], taps
    )
