"""Each learner with its defaults. A `prepare` function does the imports, and returns the work that is timed."""

import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, root_mean_squared_error

from table_comparison.cases import Split

# Fits a model, and returns its class probabilities or its values for the test rows.
type FitAndPredict = Callable[[], np.ndarray]

REFERENCE, BUDGETED = "catboost", "jaxnn-budget"
BUDGET_FACTOR = 10


class Learner(NamedTuple):
    """A column of the comparison, and the distribution whose version is recorded."""

    title: str
    distribution: str
    prepare: Callable[..., FitAndPredict]


def prepare_jaxnn(split: Split, **options: Any) -> FitAndPredict:
    from jaxnn import train

    for module in ("jaxnn.data.encoding.table_encoder", "jaxnn.data.tabular.readers"):
        import_module(module)  # jaxnn imports these when it first reads a table.
    training, test = split.x_train.assign(target=split.y_train), split.x_test.assign(target=split.y_test)
    task = "classification" if split.is_classification else "regression"

    def fit_and_predict() -> np.ndarray:
        prediction = train(training, target="target", test=test, task=task, **options).test.prediction
        return prediction.probabilities if split.is_classification else prediction.values

    return fit_and_predict


def prepare_catboost(split: Split) -> FitAndPredict:
    from catboost import CatBoostClassifier, CatBoostRegressor

    estimator_type = CatBoostClassifier if split.is_classification else CatBoostRegressor
    estimator = estimator_type(cat_features=list_text_columns(split), verbose=0, allow_writing_files=False)
    return partial(fit_estimator, estimator, split)


def prepare_lightgbm(split: Split) -> FitAndPredict:
    from lightgbm import LGBMClassifier, LGBMRegressor

    return partial(
        fit_estimator, (LGBMClassifier if split.is_classification else LGBMRegressor)(verbose=-1), split
    )


def prepare_realmlp(split: Split) -> FitAndPredict:
    # pytabkit 1.8 decorates helpers that it never calls with torch.jit.script, which PyTorch 2.16 lacks.
    vars(import_module("torch.jit")).setdefault("script", lambda function: function)
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    # RealMLP refuses missing numbers.
    medians = split.x_train.median(numeric_only=True)
    split = split._replace(x_train=split.x_train.fillna(medians), x_test=split.x_test.fillna(medians))
    estimator_type = RealMLP_TD_Classifier if split.is_classification else RealMLP_TD_Regressor
    # The defaults aim at accuracy; pytabkit's README recommends these two settings for log loss.
    options = {"val_metric_name": "cross_entropy", "use_ls": False} if split.is_classification else {}
    return partial(fit_estimator, estimator_type(device="cpu", random_state=0, **options), split)


def list_text_columns(split: Split) -> list[str]:
    return [name for name, dtype in split.x_train.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]


def fit_estimator(estimator: Any, split: Split) -> np.ndarray:
    """Fit and predict with text columns as categories, of which a missing value is one."""
    x_train, x_test = (
        x.assign(**{name: x[name].fillna("missing").astype("category") for name in list_text_columns(split)})
        for x in (split.x_train, split.x_test)
    )
    estimator.fit(x_train, split.y_train)
    return estimator.predict_proba(x_test) if split.is_classification else estimator.predict(x_test)


LEARNERS = {
    REFERENCE: Learner("CatBoost", "catboost", prepare_catboost),
    "jaxnn": Learner("jaxnn", "jaxnn-mlp", prepare_jaxnn),
    BUDGETED: Learner("jaxnn, time budget", "jaxnn-mlp", prepare_jaxnn),
    "jaxnn-single": Learner("jaxnn, one network", "jaxnn-mlp", partial(prepare_jaxnn, bags=1)),
    "lightgbm": Learner("LightGBM", "lightgbm", prepare_lightgbm),
    "realmlp": Learner("RealMLP", "pytabkit", prepare_realmlp),
}


def measure_learner(name: str, split: Split, **options: Any) -> dict[str, Any]:
    """Return the test error, and the seconds that fitting and predicting take in this process."""
    warnings.simplefilter("ignore")
    fit_and_predict = LEARNERS[name].prepare(split, **options)
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    predictions = fit_and_predict()
    wall_seconds, cpu_seconds = time.perf_counter() - wall_start, time.process_time() - cpu_start
    if split.is_classification:
        error = log_loss(split.y_test, predictions, labels=np.unique(split.y_train))
    else:
        error = root_mean_squared_error(split.y_test, predictions)
    return {
        "error": float(error),
        "cpu_seconds": round(cpu_seconds, 3),
        "wall_seconds": round(wall_seconds, 3),
        "version": metadata.version(LEARNERS[name].distribution),
    }
