"""The parts of docstrings that trees and forests share, indented as they are in a class."""

SHARED = {
    "max_features": """How many columns each node searches: a count, a share, the square root, the logarithm to base 2,
        Breiman's one more than that, or all. One that is constant in the node does not count. Any value but
        None, 1.0 included, draws the columns in an order that `random_state` sets, and the first drawn wins a tie.""",
    "parameters": """max_depth : int, optional
        The most splits between the root and a leaf.
    min_samples_split : int or float, default=2
        The fewest rows that a node needs to be split, as a count or a share.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf, as a count or a share.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the whole weight in a leaf.
    max_leaf_nodes : int, optional
        The most leaves. The node that gains most is then split first.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, that is worth a split.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : None
        Monotonic constraints are not supported.
    categorical_features : "from_dtype", array-like or None, default="from_dtype"
        The columns to split into subsets: a mask, positions or names. By default, those of a categorical type and
        those that hold text. An unseen category counts as missing.
    random_state : int, Generator or RandomState, optional
        Seeds whatever is drawn at random.
    n_jobs : int, optional
        Threads; by default, all cores. No result depends on it.
    verbose : bool, default=False
        Whether fitting shows a progress bar.""",
    "attributes": """schema_ : Schema
        The names of the columns, and in ``categories`` the sorted categories of each categorical one.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if `X` was a frame.""",
}
