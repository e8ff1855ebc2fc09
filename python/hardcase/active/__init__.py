"""Active learning: choosing which rows to ask a person about."""

from hardcase.active._heterogeneity import Committee, ExpectedModelChange, Uncertainty
from hardcase.active._learner import ActiveLearner
from hardcase.active._ledger import Step
from hardcase.active._oracles import Reply, terminal_oracle
from hardcase.active._performance import ExpectedErrorReduction, ExpectedVarianceReduction
from hardcase.active._pool import Pool
from hardcase.active._strategy import RandomQuery, Strategy
from hardcase.active._stream import StreamLearner
from hardcase.active._wrappers import Diverse, Representative

__all__ = [
    "ActiveLearner",
    "Committee",
    "Diverse",
    "ExpectedErrorReduction",
    "ExpectedModelChange",
    "ExpectedVarianceReduction",
    "Pool",
    "RandomQuery",
    "Reply",
    "Representative",
    "Step",
    "Strategy",
    "StreamLearner",
    "Uncertainty",
    "terminal_oracle",
]
