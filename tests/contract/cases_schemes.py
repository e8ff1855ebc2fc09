from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from hardcase.ensemble import BaggingClassifier, EnsembleClassifier
from hardcase.multiclass import OneVsOneClassifier, OneVsRestClassifier

# Newton's method takes the same steps for weights as for repeated rows.
LINEAR = LogisticRegression(solver="newton-cholesky")
INSTANCES = [
    OneVsRestClassifier(LINEAR),
    OneVsOneClassifier(LINEAR),
    BaggingClassifier(n_estimators=5),
    EnsembleClassifier([("loose", LINEAR), ("tight", clone(LINEAR).set_params(C=0.01))]),
]

IN_DISTRIBUTION = "a bootstrap is random, so weights equal repeated rows only in distribution"
EXEMPTIONS = {
    "BaggingClassifier": {
        "check_sample_weight_equivalence_on_dense_data": IN_DISTRIBUTION,
        "check_sample_weight_equivalence_on_sparse_data": IN_DISTRIBUTION,
    }
}
