"""The separated SVR, updated on each row, beside ICA, wavelets, PCA and SVR refitted with scikit-learn on each row.

STREAMFORECAST_DATA=... python benchmarks/refit.py
"""

import os
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pywt
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import PCA, FastICA
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVR
from threadpoolctl import threadpool_limits

from streamforecast import Forecaster

WINDOW, LAGS = 512, 32
WARM_UP, ROUNDS, ROUND_ROWS, REFITS = 1200, 8, 150, 8


class Refit:
    """Starts each ICA from the last, which is the only warm start that scikit-learn offers here."""

    def __init__(self) -> None:
        self.ica = FastICA(fun="cube", random_state=0)

    def forecast(self, past: np.ndarray) -> np.ndarray:
        sources = self.ica.fit_transform(past[-WINDOW - LAGS :])
        rotation = np.linalg.solve(self.ica.whitening_.T, self.ica.components_.T).T
        self.ica.set_params(w_init=rotation / np.linalg.norm(rotation, axis=1, keepdims=True))
        return self.ica.inverse_transform([[self.extend(source) for source in sources.T]])[0]

    @staticmethod
    def extend(source: np.ndarray) -> float:
        coefficients = np.hstack(pywt.wavedec(sliding_window_view(source, LAGS), "haar"))
        regression = make_pipeline(PCA(16), SVR(C=3, epsilon=0.05)).fit(coefficients[:-1], source[LAGS:])
        return float(regression.predict(coefficients[-1:])[0])


def compare(name: str) -> dict[str, float]:
    frame = pd.read_csv(Path(os.environ["STREAMFORECAST_DATA"], "recordings", f"{name}.csv")).select_dtypes("number")
    frame = frame.head(WARM_UP + ROUNDS * ROUND_ROWS)
    values = ((frame - frame.mean()) / frame.std()).to_numpy()
    model, refit = Forecaster(frame.columns, horizon=1, window=WINDOW, experts=["separated_svr"]), Refit()
    for row in values[:WARM_UP]:
        model.update(row)
    rounds = []
    for start in range(WARM_UP, len(values), ROUND_ROWS):
        refit.forecast(values[:start])
        began = time.process_time()
        updated = [model.update(row).point[0] for row in values[start : start + ROUND_ROWS]]
        between = time.process_time()
        refitted = [refit.forecast(values[: start + 1 + t]) for t in range(REFITS)]
        seconds = (between - began) / ROUND_ROWS, (time.process_time() - between) / REFITS
        truth = values[start + 1 : start + 1 + REFITS]
        rounds.append([*seconds, np.abs(updated[:REFITS] - truth).mean(), np.abs(refitted - truth).mean()])
    ours, theirs, our_error, their_error = np.transpose(rounds)
    return {
        "updated, µs a row": 1e6 * np.median(ours),
        "refitted, µs a row": 1e6 * np.median(theirs),
        "speed-up": np.median(theirs / ours),
        "error / refitted": our_error.mean() / their_error.mean(),
    }


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    with threadpool_limits(1):
        print(pd.DataFrame({name: compare(name) for name in ("skab_pump", "foetal_ecg")}).T.round(2).to_string())


if __name__ == "__main__":
    main()
