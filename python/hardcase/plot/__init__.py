"""Pictures of fitted models. Each draws on the matplotlib `Axes` that it is given, or on a new one, and returns it."""

from hardcase._data import needs_extra

with needs_extra("plot"):
    from hardcase.plot._charts import bias_variance, learning_curves
    from hardcase.plot._maps import graph, local_weights
    from hardcase.plot._regions import decision_regions
    from hardcase.plot._tree import tree

__all__ = ["bias_variance", "decision_regions", "graph", "learning_curves", "local_weights", "tree"]
