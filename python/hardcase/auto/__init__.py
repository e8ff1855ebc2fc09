"""One classifier that prepares a table, tries several methods on it, and says how well they did."""

from hardcase.auto._classifier import AutoClassifier
from hardcase.auto._report import CandidateScore, Report

__all__ = ["AutoClassifier", "CandidateScore", "Report"]
