"""Similarity graphs and their matrices."""

from hardcase.graph._affinity import affinity_graph
from hardcase.graph._matrices import laplacian, normalized_affinity, smooth_scores
from hardcase.graph._spectral import fiedler_vector, spectral_bipartition

__all__ = [
    "affinity_graph",
    "fiedler_vector",
    "laplacian",
    "normalized_affinity",
    "smooth_scores",
    "spectral_bipartition",
]
