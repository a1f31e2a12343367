import numpy as np
import pytest

from streamforecast.model.prepare.seasons import BATCH, LAGS, MEMORY, QUANTUM, Seasons
from tests.model.signals import points, pushed, relative_error

T = np.arange(4500)
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=len(T))


def cycle(length):
    return np.sin(2 * np.pi * T / length)


def watch(series):
    seasons = Seasons(1, None)
    *_, history = pushed(series[:, None], seasons.calls)
    return history, seasons


@pytest.mark.parametrize(
    ("series", "expected"),
    [
        (NOISE, [0, 0]),
        (NOISE.cumsum(), [0, 0]),
        (cycle(24) + NOISE / 3, [24, 0]),
        (T + 5 * cycle(50) + NOISE, [50, 0]),
        ((T % 7 > 4) + NOISE / 3, [7, 0]),
        (cycle(24) * np.where(T % 168 < 120, 1, 0.5) + NOISE / 5, [24, 168]),
        (RANDOM.normal(size=1440)[T % 1440] + NOISE / 3, [1440, 0]),
    ],
    ids=["noise", "walk", "day", "trend", "week", "day and week", "day of minutes"],
)
def test_finds_the_seasons(series, expected):
    assert watch(series)[0].seasons[0].tolist() == expected


def test_the_running_products_equal_a_discounted_sum():
    history, seasons = watch(NOISE[:600])
    newest_first = np.roll(seasons.running.movements[0], history.steps)[:600] * QUANTUM
    discounted = newest_first * (1 - BATCH / MEMORY) ** (np.arange(600) // BATCH)
    expected = [discounted[: 600 - lag] @ newest_first[lag:] for lag in range(600)]
    np.testing.assert_allclose(seasons.running.products[0], np.pad(expected, (0, LAGS - 600)), atol=0.01)


def test_a_day_too_long_to_find_is_tried_where_the_period_is_known():
    day = np.repeat(RANDOM.normal(size=720), 4).cumsum()
    values = np.tile(day - np.linspace(0, day[-1], 2880), 3)[:, None]
    assert relative_error(points(values, experts=["profile"], period=30), values, 2000) < 0.5
