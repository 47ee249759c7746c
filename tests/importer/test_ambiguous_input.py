"""Test the questions about ambiguous files, and the effects of their answers."""

import pytest

from beliefdb.errors import Invalid
from beliefdb.importer.errors import AmbiguousInputError, Answer
from tests.support.table_reader import get_answers, read_rows, read_values


def test_message_lists_answers_as_shell_arguments():
    answers = Answer("date_format", "%d %b", "One"), Answer("redated", False, "Two")
    error = AmbiguousInputError.create("which?", *answers).with_context("a.csv")
    assert str(error) == "a.csv: which?\n  --date-format '%d %b'  One\n  --not-redated          Two"
    assert error.answers == answers


def test_text_that_is_not_utf_8_needs_encoding():
    content = ("city,values\n" + "Paris,1\n" * 3000 + "Gdańsk,0\n").encode("cp1250")
    assert ("encoding", "cp1250") in get_answers(content, "line 3002 is not utf-8")
    assert read_rows(content, encoding="cp1250", by="city")[-1] == ("b:Gdańsk", "", 0)
    content = "values\n1\n".encode("utf-16")
    assert ("encoding", "utf-16") in get_answers(content, "line 1")
    assert read_values(content, encoding="utf-16") == [1]
    with pytest.raises(Invalid, match='--encoding is "klingon"'):
        read_rows(content, encoding="klingon")


@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("leading_row_count", [0, 2497])
def test_quoted_cell_that_contains_rows_needs_quotes(delimiter, leading_row_count):
    text = "values,text\n" + "1,a\n" * leading_row_count + '1,"Hello\n0,plain\n0,pipe of 12"\n1,last\n'
    text = text.replace(",", delimiter)
    assert get_answers(text, f"line {leading_row_count + 2} has") == [
        ("quotes", "literal"),
        ("quotes", "csv"),
    ]
    assert read_values(text, quotes="literal")[leading_row_count:] == [1, 0, 0, 1]
    assert read_values(text, quotes="csv")[leading_row_count:] == [1, 1]


def test_unquoted_tsv_is_read():
    assert read_values('values\ttext\n1\t"We agree\n0\tplain\n1\tsaid "no" twice\n0\t"open\n1\ta') == [
        1,
        0,
        1,
        0,
        1,
    ]


def test_second_header_with_swapped_columns_gets_no_answer_that_skips_it():
    with pytest.raises(Invalid, match=r"line 3.*second header") as raised:
        read_rows("values,height\n70,180\nheight,values\n175,65\n", "normal")
    assert not isinstance(raised.value, AmbiguousInputError)


def test_long_cell_is_read():
    assert read_values(f"values,text\n1,{'x' * 200_000}\n0,y") == [1, 0]


def test_rows_of_another_width_need_align():
    row_names = '"values","note"\n"1",71.5,""\n"2",80,""\n'
    assert get_answers(row_names, "line 2 has 3 cells", "normal") == [("align", "left"), ("align", "right")]
    assert read_values(row_names, "normal", align="right") == [71.5, 80]
    short_row = "ward,values,note\nA,1,x\nNorth ward,0\n"
    assert get_answers(short_row, "line 3 has 2 cells") == [("align", "left")]
    assert read_values(short_row, align="left") == [1, 0]
    assert read_values("values,note\n1,x\n0\n", align="left") == [1, 0]
    with pytest.raises(Invalid, match="line 2 has 4 cells"):
        read_rows("ward,area,values\nSt Mary, Leeds,North,1\n", align="left")


@pytest.mark.parametrize(("true_code", "false_code"), [("2", "1"), ("h", "t")])
def test_custom_true_code_disables_builtin_codes(true_code, false_code):
    text = f"values\n{true_code}\n{false_code}\n"
    assert get_answers(text, "line 3", true=true_code) == [("true", false_code), ("false", false_code)]
    assert read_values(text, true=true_code, false=false_code) == [1, 0]


def test_durations_beside_two_valued_column_need_mapping():
    text = "values,id,seen\n10,a,yes\n20,b,NA\n30,c,no\nSource: the register\n"
    answers = get_answers(text, '"seen"', "gamma_exponential")
    assert answers == [("map", "event=seen"), ("map", "censored=seen"), ("map", "censored=0")]
    assert read_values(text, "gamma_exponential", map="event=seen") == [False, True]
    assert read_values(text, "gamma_exponential", map="censored=0") == [False, False, False]
    assert read_values(text.replace("NA", "no"), "gamma_exponential", by="seen") == [10, 20, 30]


def test_frequent_suppression_needs_substitute_or_skip():
    text = "day,Fife,Orkney\n2026-01-01,<5,*\n2026-01-02,6,*\n2026-01-03,NA,*\n"
    options = {"family": "gamma_poisson", "wide": True, "date": "day"}
    assert ("suppressed", "skip") in get_answers(text, '1 of the 2 rows of "b:Fife"', **options)
    assert read_values(text, suppressed="skip", **options) == [6]
    assert read_values(text, suppressed="2", **options) == [2, 2, 6, 2, 2]
    with pytest.raises(Invalid, match="--suppressed is 9, which is outside"):
        read_rows(text, suppressed="9", **options)
    with pytest.raises(Invalid, match="expected skip or a number"):
        read_rows(text, suppressed="nan", **options)
    assert read_values("values\n*\n" + "6\n" * 9, "gamma_poisson") == [6] * 9


@pytest.mark.parametrize(
    "rows", ["a/b,c,1\na-b,c,0", "a:b,c,1\na,b:c,0", "A,c,1\n\uff21,c,0", "a,c,1\na\u200b,c,0"]
)
def test_labels_that_give_one_name_are_rejected(rows):
    with pytest.raises(Invalid, match="would both be"):
        read_rows("x,y,values\n" + rows, by=["x", "y"])


@pytest.mark.parametrize("text", ["values\n30:00:00", "values\n12 kg", "observed_at,values\n2026-02-30,1"])
def test_cell_with_digits_gets_no_answer_that_drops_it(text):
    with pytest.raises(Invalid, match="line 2") as raised:
        read_rows(text, "normal")
    assert not isinstance(raised.value, AmbiguousInputError)
