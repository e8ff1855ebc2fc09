from sklearn.linear_model import LogisticRegression

from hardcase.ensemble import BalancedRandomForestClassifier
from hardcase.imbalanced import SMOTE, CostSensitiveClassifier, RandomUnderSampler, ResampledClassifier, TomekLinks

LINEAR = LogisticRegression(solver="newton-cholesky")

INSTANCES = [
    ResampledClassifier(LINEAR, [SMOTE(random_state=0), TomekLinks()]),
    ResampledClassifier(LINEAR, RandomUnderSampler(random_state=0), cv=None),
    CostSensitiveClassifier(LINEAR),
    BalancedRandomForestClassifier(20),
]


def weights_are_not_repeats(reason):
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


EXEMPTIONS = {
    "ResampledClassifier": weights_are_not_repeats("samplers count and draw rows, whatever they weigh"),
    "BalancedRandomForestClassifier": weights_are_not_repeats("a bootstrap is random"),
    "RuleClassifier": weights_are_not_repeats("a repeated row is more evidence for a rule, and a heavy one is not"),
    "AssociativeClassifier": weights_are_not_repeats(
        "a repeated row is more evidence for a cut, and a heavy one is not"
    ),
}
