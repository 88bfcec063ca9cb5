import pyarrow.parquet as pq
import pytest

import shardline
from shardline import InputError

DATA = "age,income,day\n17,>50K,2026-01-01\n30,<=50K,2026-01-02\n,>50K.,2026-01-03\n45,>50K.,2026-01-04\n"


def test_derived_columns_build_on_each_other_and_where_sees_them(convert):
    derive = {"income": "rtrim(income, '.')", "rich": "income = '>50K' -- a comment: with a colon"}
    table = convert(DATA, derive=derive, where="rich and age >= 18")
    assert table.drop("day").to_pylist() == [{"age": 45, "income": ">50K", "rich": True}]
    assert convert.result.dropped == {"filtered": 3, "rejected": 0}


def test_parameters_are_bound_and_never_pasted(tmp_path):
    (tmp_path / "d.csv").write_text(DATA)
    params = {"start": "2026-01-03", "note": "'); drop table rows; --"}
    settings = {"where": "day >= :start", "derive": {"note": ":note || ' :start' || age::text"}}
    shardline.convert(tmp_path / "d.csv", tmp_path / "o.parquet", set=settings, params=params)
    assert pq.read_table(tmp_path / "o.parquet")["note"].to_pylist() == [None, params["note"] + " :start45"]


def test_a_row_on_which_sql_fails_is_rejected_with_its_line(convert):
    text = "code\n" + "a1\n" * 50 + "ax\n" + "a2\n" * 50
    with pytest.raises(InputError, match=r"line 52: source.derive.n: Could not convert string 'x'"):
        convert(text, header=True, derive={"n": "code[2]::int"})
    assert (
        convert(text, header=True, derive={"n": "code[2]::int"}, max_bad_rows=1)["n"].to_pylist() == [1] * 50 + [2] * 50
    )


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("agee + 1", "unknown column 'agee'; did you mean 'age'?"),
        ("avg(age)", "must be row-wise"),
        ("row_number() over ()", "must be row-wise"),
        ("(select 1)", "must be row-wise"),
        ("random()", "random differs from run to run"),
        ("current_date", "current_date differs from run to run"),
        ("age +", "syntax error"),
        ("age > :lowest", "unknown parameter 'lowest'"),
    ],
)
def test_sql_whose_result_would_depend_on_more_than_the_row_is_refused(convert, sql, expected):
    with pytest.raises(InputError, match="source.derive.x") as caught:
        convert(DATA, derive={"x": sql})
    assert expected in str(caught.value)
