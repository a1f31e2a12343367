import numpy as np
import pytest
from scipy.linalg import toeplitz
from scipy.optimize import minimize_scalar
from scipy.special import zeta

from streamforecast.model.experts.neural import hurst as module
from streamforecast.model.experts.neural.hurst import HURST_ROWS, hurst


def exact_noise(exponent, count, length=HURST_ROWS + 1):
    lags, power = np.arange(length), 2 * exponent
    covariance = ((lags + 1) ** power - 2 * lags**power + np.abs(lags - 1) ** power) / 2
    return np.random.default_rng(0).normal(size=(count, length)) @ np.linalg.cholesky(toeplitz(covariance)).T


def slow_whittle(noise):
    power = np.abs(np.fft.rfft(noise)[1:]) ** 2
    cycles = np.fft.rfftfreq(len(noise))[1:]

    def misfit(exponent):
        density = np.sin(np.pi * cycles) ** 2 * (zeta(2 * exponent + 1, cycles) + zeta(2 * exponent + 1, 1 - cycles))
        return np.log(np.mean(power / density)) + np.mean(np.log(density))

    return minimize_scalar(misfit, bounds=(0.01, 0.99)).x


@pytest.mark.parametrize("exponent", [0.1, 0.3, 0.5, 0.7, 0.8])
def test_recovers_the_exponent_of_fractional_noise(exponent):
    errors = np.array([hurst(noise) for noise in exact_noise(exponent, 200)]) - exponent
    assert abs(errors.mean()) < 0.03
    assert np.sqrt(np.mean(errors**2)) < 0.075


@pytest.mark.parametrize("exponent", [0.5, 0.7, 0.9])
def test_measures_a_smooth_path_on_its_increments(exponent):
    errors = np.array([hurst(noise.cumsum()) for noise in exact_noise(exponent, 200)]) - exponent
    assert np.sqrt(np.mean(errors**2)) < 0.075


@pytest.mark.parametrize("smooth", [False, True])
def test_matches_a_slow_estimate_on_the_history_and_on_each_extension(smooth):
    for noise in exact_noise(0.6, 10, HURST_ROWS + 25):
        past, endings = noise[: HURST_ROWS + 1], noise[HURST_ROWS + 1 :].reshape(2, 12)
        recent, paths = (past.cumsum(), endings.cumsum(1)) if smooth else (past, endings - past[-1])
        estimates = np.empty(3)
        module.measure(recent, 2.0, paths / 2, module.new_spectra(), estimates)
        expected = [slow_whittle(np.append(past, ending)[-HURST_ROWS:]) for ending in ([], *endings)]
        assert estimates == pytest.approx(expected, abs=0.003)


def test_tells_rough_from_persistent_in_35_values():
    rough, persistent = (np.median([hurst(noise) for noise in exact_noise(h, 200, 35)]) for h in (0.2, 0.8))
    assert rough == pytest.approx(0.2, abs=0.08)
    assert persistent == pytest.approx(0.8, abs=0.1)


def test_does_not_depend_on_units():
    noise = exact_noise(0.7, 1)[0]
    assert [hurst(noise * 1e-9), hurst(noise + 1e9)] == pytest.approx([hurst(noise)] * 2, abs=1e-4)


@pytest.mark.parametrize("series", [np.zeros(200), np.full(50, 7.0), np.arange(5.0)])
def test_is_one_half_where_there_is_nothing_to_measure(series):
    assert hurst(series) == 0.5
