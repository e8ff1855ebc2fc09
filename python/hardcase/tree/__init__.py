"""Exact decision trees, which take missing values and categorical columns as they come, in memory or in batches."""

from hardcase.tree._avc import AVCSet, avc_sets
from hardcase.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from hardcase.tree._export import export_text
from hardcase.tree._streamed import BOATClassifier, RainForestClassifier
from hardcase.tree._structure import Tree

# A tree that Rust wrote loads as the first classifier here.
__all__ = [  # noqa: RUF022
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "RainForestClassifier",
    "BOATClassifier",
    "AVCSet",
    "Tree",
    "avc_sets",
    "export_text",
]
