"""Online regressions from an input vector to an output vector, in bounded memory."""

from streamforecast.model.regressions.base import Regression
from streamforecast.model.regressions.centres import Cluster, RbfNetwork
from streamforecast.model.regressions.least_squares import Linear, Quadratic
from streamforecast.model.regressions.neighbours import Closest, KernelRegression, KNearest, Similarity

REGRESSIONS: dict[str, type[Regression]] = {
    "closest": Closest,
    "knn": KNearest,
    "similarity": Similarity,
    "kernel": KernelRegression,
    "cluster": Cluster,
    "linear": Linear,
    "glm": Quadratic,
    "rbf_network": RbfNetwork,
}

__all__ = ["REGRESSIONS", "Regression"]
