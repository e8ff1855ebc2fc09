"""Exemptions from the tests of rules that not every kind of estimator can meet."""

_NEEDS_TARGET_LABELS = dict.fromkeys(
    [
        "test_wide_sparse_data_is_never_made_dense",
        "test_a_named_marker_is_kept_for_scoring",
        "test_fits_on_python_threads_and_in_joblib_workers_do_not_disturb_each_other",
        "test_a_solver_at_its_cap_says_what_to_change",
    ],
    "the test's target has no labels, which is refused",
)
EXEMPTIONS = {
    "AdaptiveSVC": _NEEDS_TARGET_LABELS,
    "TrAdaBoostClassifier": _NEEDS_TARGET_LABELS,
    "CoEMClassifier": {
        "test_a_solver_at_its_cap_says_what_to_change": "its rounds minimise nothing, so need not settle"
    },
    "LinearSVC": {
        "test_timestamps_a_second_apart_stay_apart": "its intercept is penalised, so it needs centred columns"
    },
    "RelationTransfer": {
        "test_any_mix_of_dtype_layout_and_labels_gives_the_same_result": "its rows are pairs of entities, not features"
    },
}
