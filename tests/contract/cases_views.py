from sklearn.linear_model import LogisticRegression

from hardcase.multiview import CoEMClassifier, CoRegularizedClassifier, CoTrainingClassifier, MultiViewCCA
from hardcase.naive_bayes import NaiveBayes
from hardcase.semi_supervised import EMNaiveBayes, GoldmanZhouClassifier, SelfTrainingClassifier

BAYES = NaiveBayes("gaussian")
INSTANCES = [
    SelfTrainingClassifier(BAYES),
    EMNaiveBayes("gaussian"),
    GoldmanZhouClassifier(BAYES, LogisticRegression(solver="newton-cholesky"), n_folds=2),
    CoTrainingClassifier(BAYES, max_iter=3),
    CoEMClassifier(BAYES),
    CoRegularizedClassifier(),
    CoRegularizedClassifier(loss="bhattacharyya", kernel="rbf", max_rank=50),
    MultiViewCCA(),
    MultiViewCCA(kernel="rbf", max_rank=50),
]

_NO_ROUNDS = {"check_non_transformer_estimators_n_iter": "its rows are all labelled, so no round is run"}
EXEMPTIONS = dict.fromkeys(
    ["SelfTrainingClassifier", "GoldmanZhouClassifier", "CoTrainingClassifier", "CCACoTrainingClassifier"], _NO_ROUNDS
)
