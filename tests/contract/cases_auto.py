_IN_DISTRIBUTION = "a repeated row would be held out beside its own copy, and the forests are random"
EXEMPTIONS = {
    "AutoClassifier": {
        "check_sample_weight_equivalence_on_dense_data": _IN_DISTRIBUTION,
        "check_sample_weight_equivalence_on_sparse_data": _IN_DISTRIBUTION,
    }
}
