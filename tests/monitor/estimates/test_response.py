import numpy as np
from scipy.signal import lfilter

from streamforecast.core.program import Program
from streamforecast.monitor import table as t
from streamforecast.monitor.estimates import response
from tests.fixtures.monitors import changes, monitor_for, noise, story


def lag(values, rows):
    return lfilter([1 / rows], [1, 1 / rows - 1], values)


def test_the_slopes_match_a_ridge_regression():
    effects, (given, error) = response.InputEffects(np.zeros(1, int), 1, np.zeros(1, bool)), noise(640).T
    given -= given[0]
    values = 3 + 2 * lag(given, 4) + given**2 + 0.1 * error
    inputs, table = np.zeros(1), np.full((t.LINES, 1), np.nan)
    program = Program([*effects.explaining(inputs, table), *effects.learning(table)])
    for table[t.SIGNAL], inputs[0] in zip(values, given, strict=True):
        program.run()
    regressors = np.array([lag(term, rows) for term in (given, given**2) for rows in response.LAGS])
    covariance = np.cov(regressors, values, bias=True)
    ridged = covariance[:-1, :-1] * (1 + np.eye(len(regressors)) * response.RIDGE / len(values))
    np.testing.assert_allclose(effects.fit.slopes[0], np.linalg.solve(ridged, covariance[-1, :-1]), atol=0.01)


def test_set_points_and_stops_explain_a_pump_but_not_its_wear():
    rng = np.random.default_rng(0)
    wanted, running = rng.choice([50, 70, 90], 10).repeat(500), (np.arange(20) % 7 != 4).repeat(250)
    flow = lag(wanted * running, 5)
    rows = np.column_stack([flow, 0.2 + 0.03 * flow + 0.5 * (np.arange(5000) >= 4200)])
    rows = np.column_stack([rows + rng.normal(0, [0.4, 0.05], (5000, 2)), wanted, running])
    alerts = changes(monitor_for("ab", inputs=["set_point", "running"], period=60), rows)
    assert story(alerts) == [("anomaly", "b", None)]
    assert 4195 <= alerts[0].since <= 4210


def test_an_input_raises_nothing_but_limits():
    rows = noise(900)
    rows[500:700, 1], rows[700:800, 1] = 50, np.nan
    alerts = changes(monitor_for("a", {"b": (None, 40)}, inputs=["b"]), rows)
    assert story(alerts) == [("limit", "b", None), ("limit", "b", "recovered")]


def test_a_curved_response_at_a_new_set_point_is_no_fault():
    wanted, running = np.repeat([70, 70, 80, 90, 50], 600), np.arange(10).repeat(300) != 4
    head = 1 + lag(wanted * running, 4.5) ** 2 / 2000 + 0.02 * noise(3000, 1)[:, 0]
    assert changes(monitor_for("a", inputs=["set_point", "running"]), np.column_stack([head, wanted, running])) == []
