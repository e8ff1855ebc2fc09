"""Naive Bayes for counts, flags, categories, measurements and tables that mix them."""

from hardcase.naive_bayes._classifier import NaiveBayes

__all__ = ["NaiveBayes"]
