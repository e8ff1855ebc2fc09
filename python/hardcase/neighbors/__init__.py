"""Nearest neighbours, exact or approximate, for dense and sparse rows."""

from hardcase.neighbors._classifier import KNeighborsClassifier
from hardcase.neighbors._search import KNeighborsTransformer, NearestNeighbors, kneighbors_graph

__all__ = ["KNeighborsClassifier", "KNeighborsTransformer", "NearestNeighbors", "kneighbors_graph"]
