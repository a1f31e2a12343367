import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.svm import LinearSVR

from streamforecast.core.program import Program
from streamforecast.model.experts.svr.features import COMPONENTS, new_windows
from streamforecast.model.experts.svr.samples import new_samples
from streamforecast.model.experts.svr.solver import COST, EPSILON, FADING, FADING_IN_DRIFT, GAMMA, SlidingSvr

WINDOW, SLIDES = 100, 1537


class Slider:
    """Feeds one source's SVR with two outputs: a curved function of the input and a straight one, both noisy."""

    def __init__(self, drifting=False):
        rng = np.random.default_rng(0)
        self.vectors = np.float32(rng.normal(size=(SLIDES, 4)) @ rng.normal(size=(4, COMPONENTS)) / 8)
        self.units = np.float32(rng.uniform(0.6, 2, SLIDES))
        self.truth = np.column_stack([np.cos(2 * self.vectors[:, :3].sum(1)), self.vectors[:, 5] * 4])
        self.outputs = (self.truth + 0.1 * rng.normal(size=self.truth.shape)) * self.units[:, None]
        self.outputs[::9, 1] = np.nan
        self.svr, self.drifting = SlidingSvr(1, WINDOW, 2, WINDOW), np.array([drifting])
        self.samples, self.batch = new_samples(1, WINDOW, 2), new_windows(1, 1)
        self.out = np.zeros((1, 2))
        self.program = Program(self.svr.calls(self.batch, self.samples, self.drifting, self.out))
        self.forecasts = np.array([self.slide(t) for t in range(SLIDES)])

    def slide(self, t):
        self.samples.changes[0, :, t % WINDOW] = np.nan
        forecast = self.step(t % WINDOW, t, t + 1)
        self.samples.changes[0, :, t % WINDOW] = self.outputs[t]
        return forecast

    def step(self, slot, t, added):
        batch = self.batch
        batch.slots[:], batch.vectors[:], batch.units[:] = slot, self.vectors[t], self.units[t]
        self.samples.added[:] = added
        self.program.run()
        return self.out[0] / self.units[t]


@pytest.mark.parametrize(("drifting", "fading"), [(False, FADING), (True, FADING_IN_DRIFT)])
def test_converges_to_an_independent_solver_after_many_slides(drifting, fading):
    slider = Slider(drifting)
    for _ in range(4000):
        slider.step(-1, 0, SLIDES)
    ours = np.array([slider.step(-1, t, SLIDES) for t in range(50)])

    vectors, units, outputs = (part[-WINDOW:].astype(float) for part in (slider.vectors, slider.units, slider.outputs))
    weights = units * np.minimum(np.arange(1, WINDOW + 1) / (fading * WINDOW), 1)
    # A linear SVR on a square root of the kernel matrix solves the kernel's problem, and can leave out the bias.
    everything = np.vstack([vectors, slider.vectors[:50]])
    root = np.linalg.cholesky(rbf_kernel(everything, gamma=GAMMA) + 1e-10 * np.eye(len(everything)))
    for a, (size, trend) in enumerate(zip(slider.svr.arrays.sizes[0], slider.svr.arrays.trends[0], strict=True)):
        residual = outputs[:, a] / units / size - vectors @ trend
        known = np.isfinite(residual)
        solver = LinearSVR(C=COST, epsilon=EPSILON, fit_intercept=False, tol=1e-9, max_iter=10**6, random_state=0)
        curve = solver.fit(root[:WINDOW][known], residual[known], weights[known]).predict(root[WINDOW:])
        assert np.abs(curve).max() > 0.03
        np.testing.assert_allclose(ours[:, a] / size - slider.vectors[:50] @ trend, curve, atol=1e-3)


def test_follows_both_functions_on_its_budget_of_visits():
    slider = Slider()
    error = np.abs(slider.forecasts - slider.truth)[-500:].mean(0) / np.abs(slider.truth).mean(0)
    assert (error < [0.6, 0.1]).all()
