"""What every semi-supervised classifier shares."""

from hardcase._schemes.partly_labeled import PartlyLabeledClassifier


class SemiSupervisedClassifier(PartlyLabeledClassifier):
    """A classifier that learns from its unlabelled rows. Subclasses set `transduction_`."""
