import numpy as np
import pytest
from river import linear_model, metrics, preprocessing, time_series, tree

from streamforecast import Forecaster
from streamforecast.model.river_adapter import RiverForecaster
from tests.model.signals import awkward, bands, model_for, points, relative_error, waves


@pytest.mark.parametrize(
    "regressor",
    [
        linear_model.LinearRegression(),
        preprocessing.StandardScaler() | linear_model.LinearRegression(),
        tree.HoeffdingTreeRegressor(),
    ],
    ids=str,
)
def test_a_river_regressor_is_an_expert_in_any_units(regressor):
    values = waves(500) * [1e-9, 1] + [0, 1e9]
    assert (relative_error(points(values, experts=[regressor]), values) < 0.5).all()
    assert not regressor.predict_one({"level": 1.0})  # Only its clones have learned.


def test_it_is_finite_on_awkward_channels():
    values = np.column_stack(list(awkward(200).values()))
    point = points(values, 2, experts=[linear_model.LinearRegression()])
    assert (np.isfinite(point[:, 0]) == np.maximum.accumulate(np.isfinite(values))).all()


def test_it_relearns_on_loading_and_when_a_channel_joins():
    values, experts = waves(330), ["last", linear_model.LinearRegression()]
    model = model_for(values[:, :1], experts=experts)
    bands(model, values[:300, :1])
    loaded = Forecaster.from_state(model.state(), experts)
    np.testing.assert_array_equal(loaded.update(values[300, :1]).point, model.update(values[300, :1]).point)
    model.add_channel("c1")
    own = np.array([model.update(row).experts["LinearRegression"] for row in values[301:]])
    assert relative_error(own, values[301:], 24)[0] < 0.5


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_rivers_evaluation_scores_a_forecaster():
    dataset = [({}, y) for y in waves(400, 1)[:, 0].tolist()]
    last, network = (
        time_series.evaluate(dataset, RiverForecaster(4, experts=[name]), metrics.MAE(), 4).get()
        for name in ("last", "neural")
    )
    assert len(network) == 4
    assert network[-1] < last[-1] / 2


def test_the_adapter_gives_the_forecasters_points_and_clones_afresh():
    values, adapter = waves(50, 1), RiverForecaster(4, experts=["neural"])
    for y in values[:, 0]:
        adapter.learn_one(y)
    expected = points(values, experts=["neural"])[-1, :, 0].tolist()
    assert adapter.forecast(3) == expected[:3]
    clone = adapter.clone()
    assert np.isnan(clone.forecast(4)).all()
    assert clone.options == {"experts": ["neural"]}
    with pytest.raises(ValueError, match="horizon"):
        adapter.forecast(5)
