"""The table of experts."""

from collections.abc import Callable
from functools import partial
from pkgutil import resolve_name
from typing import Any

from streamforecast.model.experts.base import Expert, Setup
from streamforecast.model.settings import check_choice

Factory = Callable[[Setup], Expert]

# Name to "module:factory" in this package. A module is imported only if its expert is used.
EXPERTS = {
    "last": "last:Last",
    "level": "level:Level",
    "long_level": "level:LongLevel",
    "seasonal": "seasonal:Seasonal",
    "profile": "profile:Profile",
    "analog": "analog.expert:Analog",
    "autoregression": "autoregression:Autoregression",
    "fast_autoregression": "autoregression:FastAutoregression",
    "pooled": "pooled:Pooled",
    "snapped": "snapped:Snapped",
    "separated_svr": "svr.expert:SeparatedSvr",
    "svr": "svr.expert:Svr",
    "neural": "neural.expert:Neural",
    "closest": "regression:BY_NAME.closest",
    "knn": "regression:BY_NAME.knn",
    "similarity": "regression:BY_NAME.similarity",
    "kernel": "regression:BY_NAME.kernel",
    "cluster": "regression:BY_NAME.cluster",
    "linear": "regression:BY_NAME.linear",
    "glm": "regression:BY_NAME.glm",
    "rbf_network": "regression:BY_NAME.rbf_network",
}
DEFAULTS = [
    "last",
    "level",
    "long_level",
    "separated_svr",
    "neural",
    "seasonal",
    "profile",
    "analog",
    "autoregression",
    "fast_autoregression",
    "pooled",
    "snapped",
]


def resolve(choice: Any) -> tuple[str, Factory]:
    """The name and factory of an expert that is given by name, as an `Expert` subclass, or as a regressor."""
    if isinstance(choice, str):
        check_choice("expert", choice, EXPERTS)
        return choice, resolve_name(f"{__name__}.{EXPERTS[choice]}")
    if isinstance(choice, type) and issubclass(choice, Expert):
        return choice.__name__, choice
    if not isinstance(choice, type) and all(hasattr(choice, verb) for verb in ("clone", "learn_one", "predict_one")):
        return str(choice), partial(resolve_name(f"{__name__}.river:RiverExpert"), choice)
    if not isinstance(choice, type) and all(hasattr(choice, verb) for verb in ("get_params", "fit", "predict")):
        return type(choice).__name__, partial(resolve_name(f"{__name__}.sklearn:SklearnExpert"), choice)
    raise TypeError(f"an expert is a name, a subclass of Expert, or a river or scikit-learn regressor, not {choice!r}")
