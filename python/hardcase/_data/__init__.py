"""What every estimator does at its entrance, each in one place."""

from hardcase._data.extras import needs_extra
from hardcase._data.features import as_matrix, read_features, take_rows, to_sparse
from hardcase._data.labels import Labels, find_class, read_classes, read_labels
from hardcase._data.norms import squared_norms
from hardcase._data.parameters import check_choice, check_flag, check_integer, check_number
from hardcase._data.runtime import Runtime, count_threads, draw_seed, runtime
from hardcase._data.types import Array, ClassWeight, Data, Matrix, RandomState
from hardcase._data.weights import class_costs, read_weights, row_weights

__all__ = [
    "Array",
    "ClassWeight",
    "Data",
    "Labels",
    "Matrix",
    "RandomState",
    "Runtime",
    "as_matrix",
    "check_choice",
    "check_flag",
    "check_integer",
    "check_number",
    "class_costs",
    "count_threads",
    "draw_seed",
    "find_class",
    "needs_extra",
    "read_classes",
    "read_features",
    "read_labels",
    "read_weights",
    "row_weights",
    "runtime",
    "squared_norms",
    "take_rows",
    "to_sparse",
]
