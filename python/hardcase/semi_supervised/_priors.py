"""Reading `class_prior`, the classes' true shares."""

import numpy as np

from hardcase._data import Data, Labels, check_number, find_class


def read_class_prior(prior: Data, labels: Labels) -> list[float] | None:
    """The shares in the order of the classes, from a sequence, a dict, or the Series that `value_counts` gives."""
    if prior is None:
        return None
    if hasattr(prior, "items"):
        named = {find_class(label, labels.classes): share for label, share in prior.items()}
        if len(named.keys() - {None}) < len(labels.classes):
            raise ValueError(f"class_prior must name every class of {labels.classes.tolist()}; got {dict(prior)}")
        prior = [named[code] for code in range(len(labels.classes))]
    return [check_number("class_prior", share, ends="[)") for share in np.ravel(prior)]
