import pytest

from pixelgate.core.errors import cause_of


@pytest.mark.parametrize(
    ("error", "first_line", "phrase"),
    [
        (ValueError("Bad header.\n  At byte 4."), False, "Bad header. At byte 4"),
        (ValueError("\nBad header.\n  At byte 4."), True, "Bad header"),
        (EOFError(), False, "EOFError"),
    ],
)
def test_a_cause_is_one_phrase(error, first_line, phrase):
    assert cause_of(error, first_line=first_line) == phrase


def test_an_error_that_quotes_a_whole_file_is_cut_short():
    assert len(cause_of(ValueError("x" * 1_000_000))) < 1_000
