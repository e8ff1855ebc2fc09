import numpy as np
import pytest

from hardcase._data import check_choice, check_flag, check_integer, check_number


def test_numpy_scalars_become_python_values():
    checked = [
        check_choice("p", np.float32(2), (1, 2)),
        check_choice("p", np.str_("a"), (None, "a")),
        check_flag("p", np.True_),
        check_integer("p", np.uint8(3)),
        check_number("p", np.int64(3)),
    ]
    assert [(type(each), each) for each in checked] == [(int, 2), (str, "a"), (bool, True), (int, 3), (float, 3)]


@pytest.mark.parametrize("ends", ["()", "[)", "(]", "[]"])
@pytest.mark.parametrize("value", [-1, 0, 0.5, 1, 2, np.nan, np.inf, pytest.param(10**400, id="huge")])
def test_an_interval_holds_only_its_closed_ends(ends, value):
    if value in [0.5] + [0] * ("[" in ends) + [1] * ("]" in ends):
        assert check_number("p", value, 0, 1, ends) == value
    else:
        with pytest.raises(ValueError, match=rf"p must be in \{ends[0]}0, 1\{ends[1]}; got"):
            check_number("p", value, 0, 1, ends)


@pytest.mark.parametrize(
    ("check", "arguments", "error", "message"),
    [
        (check_choice, ("c", ("a", None)), ValueError, "one of 'a', None; got 'c'"),
        (check_choice, (True, (1, 2)), ValueError, "one of 1, 2; got True"),
        (check_choice, (np.ones(2), (1, 2)), ValueError, "one of 1, 2; got array"),
        (check_flag, ("False",), TypeError, "True or False; got 'False'"),
        (check_integer, (2.0,), TypeError, "an integer; got 2.0"),
        (check_integer, (True,), TypeError, "an integer; got True"),
        (check_integer, (0,), ValueError, "at least 1; got 0"),
        (check_integer, (2**70,), ValueError, "at most"),
        (check_number, ("1",), TypeError, "a number; got '1'"),
    ],
)
def test_a_refusal_names_argument_requirement_and_value(check, arguments, error, message):
    with pytest.raises(error, match=f"p must be {message}"):
        check("p", *arguments)
