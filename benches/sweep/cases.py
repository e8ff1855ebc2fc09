"""The table of the sweep. Wrappers and their peers wrap the same estimator."""

import importlib
from collections.abc import Callable
from typing import NamedTuple

from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.naive_bayes import GaussianNB

from benches.sweep import tasks
from hardcase.imbalanced import SMOTE
from hardcase.naive_bayes import NaiveBayes
from hardcase.tree import DecisionTreeClassifier

NUMBERS, TABLES, DENSE = ("dense", "sparse", "frame"), ("dense", "sparse", "frame", "table"), ("dense",)
SKLEARN, ONEDAL = ("sklearn",), ("sklearn", "sklearnex")


def build(path, *args, **params):
    module, name = path.rsplit(".", 1)
    return getattr(importlib.import_module(module), name)(*args, **params)


class Case(NamedTuple):
    #: The class, below `hardcase`, and after a space what sets this case apart from its others.
    name: str
    task: Callable
    #: For each library, a function that makes its model.
    makers: dict[str, Callable]
    kinds: tuple[str, ...]
    #: The middle size. The others are 200 rows and ten times this.
    n_rows: int


def case(name, task, *args, peers=(), kinds=NUMBERS, n_rows=2000, theirs=None, **params):
    """A peer is a class, or a library that has ours by the same path. It gets our parameters unless given `theirs`."""
    path = name.split()[0]
    makers = {"hardcase": lambda: build(f"hardcase.{path}", *args, **params)}
    for peer in peers:
        place = peer if "." in peer else f"{peer}.{path}"
        makers[place.partition(".")[0]] = lambda place=place: build(
            place, *args, **params if theirs is None else theirs
        )
    return Case(name, task, makers, kinds, n_rows)


def sampler(name, side):
    return case(
        f"imbalanced.{name}", tasks.sampling, peers=[f"imblearn.{side}_sampling.{name}"], kinds=TABLES, n_rows=3000
    )


def bayes(model, peer, kinds, **theirs):
    peers = [f"sklearn.naive_bayes.{peer}"]
    return case(
        f"naive_bayes.NaiveBayes {model}",
        tasks.supervised,
        peers=peers,
        kinds=kinds,
        n_rows=5000,
        theirs=theirs,
        model=model,
    )


def strategy(name, peer=None, **theirs):
    makers = {"hardcase": lambda: (build(f"hardcase.active.{name}"), logistic)}
    if peer:
        makers["skactiveml"] = lambda: (
            build(f"skactiveml.pool.{peer}", **theirs),
            build("skactiveml.classifier.SklearnClassifier", logistic, classes=range(tasks.N_CLASSES)),
        )
    return Case(f"active.{name}", tasks.query, makers, NUMBERS, 2000)


logistic, ridge, naive = LogisticRegression(tol=1e-2), RidgeClassifier(), NaiveBayes()
fit, few, transfer = tasks.supervised, tasks.semi_supervised, tasks.transfer

CASES = [
    case("auto.AutoClassifier", few, kinds=TABLES, n_rows=1000, unlabeled=-1),
    case("auto.AutoClassifier labelled", fit, kinds=("dense", "sparse", "table"), n_rows=500),
    case("neighbors.NearestNeighbors", tasks.search, peers=ONEDAL),
    case("neighbors.NearestNeighbors manhattan", tasks.search, peers=SKLEARN, n_rows=1000, metric="manhattan"),
    case("neighbors.NearestNeighbors cosine", tasks.search, peers=SKLEARN, metric="cosine"),
    case("neighbors.KNeighborsClassifier", tasks.search, peers=ONEDAL),
    case("neighbors.KNeighborsTransformer", tasks.search, peers=SKLEARN),
    case("svm.SVC", fit, peers=ONEDAL, n_rows=1000),
    case("svm.SVC linear", fit, peers=ONEDAL, n_rows=1000, kernel="linear"),
    case("svm.LinearSVC", fit, peers=SKLEARN, n_rows=5000),
    case("svm.LinearSVC hinge", fit, peers=SKLEARN, loss="hinge", max_iter=100_000),
    case("svm.LinearSVC l1", fit, peers=SKLEARN, penalty="l1"),
    case("tree.DecisionTreeClassifier", fit, peers=SKLEARN, kinds=TABLES),
    case("tree.DecisionTreeRegressor", tasks.regression, peers=SKLEARN, kinds=TABLES),
    case("tree.RainForestClassifier", fit, kinds=TABLES),
    case("tree.BOATClassifier", fit, kinds=TABLES),
    case("ensemble.RandomForestClassifier", fit, peers=ONEDAL, kinds=TABLES, n_estimators=30),
    case("ensemble.RandomForestClassifier projections", fit, n_estimators=30, n_rows=300, features_per_projection=3),
    case("ensemble.RandomForestRegressor", tasks.regression, peers=ONEDAL, kinds=TABLES, n_rows=1000, n_estimators=10),
    case(
        "ensemble.BalancedRandomForestClassifier", tasks.imbalanced, peers=["imblearn"], kinds=TABLES, n_estimators=50
    ),
    case("ensemble.AdaBoostClassifier", fit, peers=SKLEARN, kinds=TABLES),
    case("ensemble.AdaBoostClassifier logistic", fit, logistic, peers=SKLEARN, kinds=DENSE, n_estimators=5),
    case("ensemble.BaggingClassifier", fit, peers=SKLEARN, kinds=TABLES, n_rows=1000),
    case("ensemble.BaggingClassifier logistic", fit, logistic, peers=SKLEARN),
    case("ensemble.EnsembleClassifier", fit, [logistic, naive], combine="weighted"),
    case("multiclass.OneVsRestClassifier", fit, logistic, peers=SKLEARN),
    case("multiclass.OneVsOneClassifier", fit, logistic, peers=SKLEARN),
    # Schemes have a quicker way to fit a logistic member. This one goes through its own methods.
    *(
        case(f"{scheme}Classifier GaussianNB", task, GaussianNB(), peers=SKLEARN, kinds=("dense", "frame"))
        for scheme, task in [
            ("ensemble.AdaBoost", fit),
            ("ensemble.Bagging", fit),
            ("multiclass.OneVsRest", fit),
            ("multiclass.OneVsOne", fit),
            ("semi_supervised.SelfTraining", few),
        ]
    ),
    bayes("gaussian", "GaussianNB", ("dense", "frame")),
    bayes("multinomial", "MultinomialNB", ("sparse",), alpha=0.1),
    bayes("bernoulli", "BernoulliNB", NUMBERS, alpha=0.1),
    bayes("auto", "GaussianNB", ("table",)),
    case("rules.RuleClassifier", fit, kinds=TABLES),
    case("rules.AssociativeClassifier", fit, kinds=TABLES),
    *(sampler(name, "over") for name in ("SMOTE", "BorderlineSMOTE", "ADASYN", "RandomOverSampler")),
    *(
        sampler(name, "under")
        for name in ("RandomUnderSampler", "TomekLinks", "EditedNearestNeighbours", "OneSidedSelection")
    ),
    case("imbalanced.ResampledClassifier", tasks.imbalanced, logistic, SMOTE()),
    case("imbalanced.CostSensitiveClassifier", tasks.imbalanced, logistic),
    case("semi_supervised.LabelSpreading", few, peers=SKLEARN, kernel="knn", n_neighbors=10, alpha=0.92),
    case(
        "semi_supervised.LabelSpreading rbf",
        few,
        peers=SKLEARN,
        kinds=DENSE,
        n_rows=300,
        kernel="rbf",
        gamma=1,
        max_iter=1000,
        alpha=0.92,
    ),
    case("semi_supervised.LabelPropagation", few, peers=SKLEARN, kernel="knn", n_neighbors=10),
    case("semi_supervised.PoissonLearning", few),
    case("semi_supervised.MinCutClassifier", few),
    case("semi_supervised.SelfTrainingClassifier", few, logistic, peers=SKLEARN),
    case("semi_supervised.EMNaiveBayes", few, kinds=TABLES),
    case("semi_supervised.TransductiveSVC", few, n_rows=500),
    case("semi_supervised.GoldmanZhouClassifier", few, DecisionTreeClassifier(min_samples_leaf=3), naive, n_rows=1000),
    case("multiview.CoTrainingClassifier", few, naive),
    case("multiview.CoEMClassifier", few, naive),
    case("multiview.CoRegularizedClassifier", few),
    case("multiview.CoBoostClassifier", few, n_rows=1000),
    case("multiview.MultiViewCCA", few),
    case("multiview.CCACoTrainingClassifier", few, n_rows=1000),
    case("multiview.SVM2K", few, n_rows=500),
    case("transfer.LocallyWeightedEnsemble", transfer, [logistic]),
    case("transfer.ImportanceWeightedClassifier", transfer, ridge),
    case("transfer.ImportanceWeightedClassifier kmm", transfer, ridge, n_rows=1000, method="kmm"),
    case("transfer.CORALClassifier", transfer, ridge, peers=["skada.CORAL"]),
    case(
        "transfer.TCAClassifier",
        transfer,
        ridge,
        peers=["skada.TransferComponentAnalysis"],
        n_rows=1000,
        n_components=30,
    ),
    case("transfer.TrAdaBoostClassifier", tasks.transfer_with_labels, logistic),
    case("transfer.AdaptiveSVC", tasks.transfer_with_labels, logistic),
    case("transfer.RelationTransfer", tasks.relations, {}, {}, kinds=DENSE),
    strategy("RandomQuery"),
    strategy("Uncertainty", "UncertaintySampling", method="margin_sampling"),
    strategy("Committee"),
    strategy("ExpectedModelChange", "Badge"),
    strategy("ExpectedErrorReduction"),
    strategy("ExpectedVarianceReduction"),
    strategy("Representative"),
    strategy("Diverse", "Clue"),
    Case("active.StreamLearner", tasks.stream, {"hardcase": lambda: logistic}, DENSE, 300),
]
