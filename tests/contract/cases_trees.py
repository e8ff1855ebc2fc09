from hardcase.ensemble import AdaBoostClassifier, RandomForestClassifier, RandomForestRegressor

INSTANCES = [
    RandomForestClassifier(10),
    RandomForestClassifier(10, features_per_projection=2),
    RandomForestRegressor(10),
    AdaBoostClassifier(n_estimators=5),
]

IN_DISTRIBUTION = "a bootstrap is random, so weights equal repeated rows only in distribution"
BOOTSTRAP = {
    "check_sample_weight_equivalence_on_dense_data": IN_DISTRIBUTION,
    "check_sample_weight_equivalence_on_sparse_data": IN_DISTRIBUTION,
}
FULL_TREE = {"test_a_heavier_class_is_predicted_no_less": "the pure leaves of a full tree ignore weights"}
STREAMED = FULL_TREE | {
    "test_data_too_large_for_memory_is_refused_before_the_work_starts": "rows need not fit; a memory_limit that is "
    "too small for the columns is a ValueError"
}
EXEMPTIONS = {
    "RandomForestClassifier": BOOTSTRAP,
    "RandomForestRegressor": BOOTSTRAP,
    "DecisionTreeClassifier": FULL_TREE,
    "RainForestClassifier": STREAMED,
    "BOATClassifier": STREAMED,
    "AdaBoostClassifier": {
        "check_class_weight_classifiers": "it sets min_weight_fraction_leaf, which is the inner tree's"
    },
}
