import pytest

from hardcase._data import needs_extra


def test_a_missing_extra_names_its_install_command_and_the_cause():
    message = r'pip install "hardcase\[parquet\]"\n\(No module named .not_installed.\)'
    with pytest.raises(ModuleNotFoundError, match=message) as caught, needs_extra("parquet"):
        import not_installed  # noqa: F401
    assert caught.value.name == "not_installed"


def test_other_errors_pass_through():
    with pytest.raises(ZeroDivisionError), needs_extra("plot"):
        raise ZeroDivisionError
