"""Exact decision trees, which take missing values and categorical columns as they come."""

from hardcase.tree._classes import DecisionTreeClassifier, DecisionTreeRegressor
from hardcase.tree._export import export_text
from hardcase.tree._structure import Tree

__all__ = ["DecisionTreeClassifier", "DecisionTreeRegressor", "Tree", "export_text"]
