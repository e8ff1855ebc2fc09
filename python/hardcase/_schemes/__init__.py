"""What schemes over any estimator share. Members are fitted on class codes: positions in the scheme's `classes_`."""

from hardcase._schemes.draws import deal_folds, draw_counts, member_seeds, repeat_rows
from hardcase._schemes.members import ConstantMember, Learner, Member, inherit_input_tags, is_estimator, map_fits
from hardcase._schemes.parallel import map_members
from hardcase._schemes.rows import (
    count_columns,
    count_rows,
    count_values,
    hold_rows,
    read_rows,
    select_columns,
    select_rows,
)
from hardcase._schemes.scores import decisions, margins, predict_codes, probabilities, votes
from hardcase._schemes.shared_rows import SharedRows

__all__ = [
    "ConstantMember",
    "Learner",
    "Member",
    "SharedRows",
    "count_columns",
    "count_rows",
    "count_values",
    "deal_folds",
    "decisions",
    "draw_counts",
    "hold_rows",
    "inherit_input_tags",
    "is_estimator",
    "map_fits",
    "map_members",
    "margins",
    "member_seeds",
    "predict_codes",
    "probabilities",
    "read_rows",
    "repeat_rows",
    "select_columns",
    "select_rows",
    "votes",
]
