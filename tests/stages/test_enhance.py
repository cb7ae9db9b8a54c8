"""The wavelet stages against the transforms they stand for. The contract suite runs them in blocks."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfd import blocks
from jaxfd.methods.fnr import morlet_filters
from jaxfd.reference import fnr as reference
from jaxfd.reference import wavelets
from jaxfd.stages import Denoise, Enhance


def enhancing(octaves, channels, trend=0.0):
    return Enhance(np.full((octaves, 4, channels), trend), morlet_filters())


@pytest.mark.parametrize("octaves", [2, 3, 8])
def test_with_no_trend_every_period_passes(octaves):
    x = np.cos(2 * np.pi * np.arange(6000) / np.geomspace(2, 2 ** (octaves + 3), 40)[:, None])
    stage = enhancing(octaves, len(x))
    np.testing.assert_allclose(stage.apply(x), x[:, stage.delay : -stage.delay], atol=0.01)


def test_a_bias_passes_whatever_the_trend():
    np.testing.assert_allclose(enhancing(6, 1, trend=9.0).apply(np.full((1, 1500), 3.0)), 3, rtol=1e-4)


def test_it_follows_the_transform_at_the_full_rate():
    x, stage = np.random.default_rng(0).normal(size=(1, 6000)).cumsum(axis=1), enhancing(6, 1, trend=0.3)
    w = wavelets.morlet_cwt(x, octaves=6)
    excess = np.sum(w[:-1].real * np.maximum(1 - 0.3 / np.abs(w[:-1]), 0), axis=0)
    difference = stage.apply(x) - (excess + w[-1].real)[:, stage.delay : -stage.delay]
    assert difference.std() < 0.05 * excess.std()


def test_a_slow_sine_has_a_flat_magnitude_at_its_own_scale():
    octaves = list(enhancing(10, 1).magnitudes(np.sin(2 * np.pi * np.arange(30_000)[None] / 512)))
    assert np.argmax([w.mean(axis=(1, 2)) for w in octaves]) == 4 * 8  # The period 2 · 2⁸.
    assert np.ptp(octaves[8][0]) < 0.01 * octaves[8][0].mean()


@settings(derandomize=True, deadline=None, database=None, max_examples=25)
@given(st.integers(2, 5), st.integers(1, 200), st.floats(0, 1))
def test_any_length_equals_the_reference(octaves, rows, trend):
    stage = enhancing(octaves, 2, trend)
    x = np.random.default_rng(rows).normal(size=(stage.memory + rows, 2))
    expected = reference.enhance(stage, x)[stage.delay : -stage.delay]
    np.testing.assert_allclose(stage.apply(x.T).T, expected, atol=1e-9)


def test_denoising_in_blocks_equals_denoising_whole():
    x = np.random.default_rng(0).normal(size=(3001, 1))
    x[2500] = np.nan
    bounds = np.array([[-2.0, 1.5], [-1, 2], [-0.5, 0.5]])
    y = blocks.sweep_host(Denoise(*bounds.T[:, None], margin=49), x, np.zeros(1))[:, 0]
    judged = np.r_[49:2451, 2550:2952]
    np.testing.assert_array_equal(np.flatnonzero(~np.isnan(y)), judged)
    whole = wavelets.apply_thresholds(np.nan_to_num(x[:, 0]), bounds)
    np.testing.assert_allclose(y[judged], whole[judged], atol=1e-5)
