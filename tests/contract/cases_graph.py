from hardcase.neighbors import KNeighborsClassifier
from hardcase.semi_supervised import LabelPropagation, LabelSpreading

INSTANCES = [
    KNeighborsClassifier(),
    KNeighborsClassifier(weights="distance", algorithm="brute"),
    LabelSpreading(),
    LabelSpreading("rbf"),
    LabelPropagation(),
    LabelPropagation(label_weight=5.0),
]

_VOTES = "A weight multiplies a vote, whereas a repeated row takes another place among the neighbours."
EXEMPTIONS = {
    "KNeighborsClassifier": {
        "check_sample_weight_equivalence_on_dense_data": _VOTES,
        "check_sample_weight_equivalence_on_sparse_data": _VOTES,
    }
}
