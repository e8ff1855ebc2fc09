"""Many models combined into one: forests, bagging, boosting, and the general scheme behind them."""

from hardcase.ensemble._bagging import BaggingClassifier
from hardcase.ensemble._balanced import BalancedRandomForestClassifier
from hardcase.ensemble._bias_variance import BiasVariance, bias_variance
from hardcase.ensemble._boosting import AdaBoostClassifier
from hardcase.ensemble._forest import RandomForestClassifier, RandomForestRegressor
from hardcase.ensemble._general import EnsembleClassifier
from hardcase.ensemble._subsample import Subsample

__all__ = [
    "AdaBoostClassifier",
    "BaggingClassifier",
    "BalancedRandomForestClassifier",
    "BiasVariance",
    "EnsembleClassifier",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "Subsample",
    "bias_variance",
]
