import numpy as np
import pytest

from jaxfd import location
from tests.signals import fitted, machine


@pytest.mark.parametrize("rows", [2, 64])
def test_contributions_are_projections_at_each_frequency(rows):
    model, x = fitted("linear"), machine(3000, seed=5)
    x[2500 : 2500 + rows, 1] += 20 * (-1) ** np.arange(rows)
    found = location.contributions(model, x, 2500, 2500 + rows)

    whiten = location._Filter(model, model.locators[0])
    phases = np.exp(2j * np.pi * np.outer(np.fft.fftfreq(found.rows), np.arange(len(whiten.taps))))
    response = np.tensordot(phases, whiten.taps, 1)
    spectrum = np.fft.fft(whiten.residual(x, 2500 + rows, found.rows), axis=0, norm="ortho")
    along = np.einsum("fr,frc->fc", spectrum, response) / np.linalg.norm(response, axis=1)
    np.testing.assert_allclose(found.shares, (np.abs(along) ** 2).sum(axis=0))
