"""Classifiers that are lists of rules, which print with your column names."""

from hardcase.rules._classifiers import AssociativeClassifier, RuleClassifier
from hardcase.rules._text import Condition, Rule, Rules

__all__ = ["AssociativeClassifier", "Condition", "Rule", "RuleClassifier", "Rules"]
