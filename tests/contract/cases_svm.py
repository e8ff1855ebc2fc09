WITHIN_TOL = "weights equal repeated rows within tol, not to the check's 1e-7; tests/svm tests that"
EXEMPTIONS = {
    name: {f"check_sample_weight_equivalence_on_{kind}_data": WITHIN_TOL for kind in ("dense", "sparse")}
    for name in ("SVC", "LinearSVC", "TransductiveSVC")
}
