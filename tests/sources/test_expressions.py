import pyarrow as pa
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
        ("#2", "must name its columns"),
        ("age > :lowest", "unknown parameter 'lowest'"),
    ],
)
def test_sql_whose_result_would_depend_on_more_than_the_row_is_refused(convert, sql, expected):
    with pytest.raises(InputError, match="source.derive.x") as caught:
        convert(DATA, derive={"x": sql})
    assert expected in str(caught.value)


TWINS = "t,T,name,Name\n1,300,a,X\n2,310,b,Y\n"


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ('"T" - 273', [27, 37]),
        ("T - 273", [27, 37]),
        ("t + 0", [1, 2]),
        ('"T" - "t"', [299, 308]),
        ("rows.T - rows.t", [299, 308]),
        ("Name.lower() || name.upper()", ["xA", "yB"]),
        ("Name.lower()", ["x", "y"]),
        ("[x + T for x in [t]][1]", [301, 312]),
        ("case when T > 305 then 't' else name end", ["a", "t"]),
    ],
)
def test_a_name_means_the_column_that_is_spelled_so(convert, sql, expected):
    assert convert(TWINS, derive={"c": sql})["c"].to_pylist() == expected


def test_where_and_derived_columns_tell_case_too(convert):
    table = convert("t\n1\n2\n", derive={"T": "t + 300", "c": '"T" * 2', "d": "t * 2"}, where="T > 301")
    assert table.to_pylist() == [{"t": 2, "T": 302, "c": 604, "d": 4}]


def test_a_name_that_could_be_either_column_is_refused(convert, tmp_path):
    with pytest.raises(InputError, match="source.where: 'NAME' could be the column 'name' or 'Name'"):
        convert(TWINS, where="NAME = 'a'")
    pq.write_table(pa.table({"s": [{"t": 1, "T": 2}]}), tmp_path / "t")
    for sql in ('s."T"', "s['T']"):
        with pytest.raises(InputError, match="cannot tell the field 'T' from 't'"):
            convert(tmp_path / "t", derive={"c": sql})
    assert convert(tmp_path / "t", derive={"c": "s.t"})["c"].to_pylist() == [1]


@pytest.mark.parametrize(
    ("where", "expected"), [("T > 305", [310, 320]), ("t > 2", [320]), ("t = 1 and T = 300", [300])]
)
def test_nothing_is_ruled_out_by_the_other_columns_values(convert, tmp_path, where, expected):
    table = pa.table({"t": [1, 2, 3], "T": [300, 310, 320]})
    pq.write_table(table, tmp_path / "one", row_group_size=1)
    for number, keys in enumerate((["t"], ["T"])):
        pq.write_to_dataset(table, tmp_path / f"by-{number}", keys)
    for source in ("one", "by-0", "by-1"):
        assert convert(tmp_path / source, where=where)["T"].to_pylist() == expected


@pytest.mark.parametrize("setting", ["where", "derive.x"])
@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("(" * 5000 + "age" + ")" * 5000, "nested more than 300 levels"),
        ("abs(" * 600 + "age" + ")" * 600, "nested more than 300 levels"),
        (" + ".join(["age"] * 302), "nested more than 300 levels"),
        ("nullif(" * 30 + "age" + ", 1)" * 30, "copy a part more than 10,000 times"),
        ("case " * 30 + "age" + " when 1 then 1 when 2 then 2 end" * 30, "more than 200,000 parts"),
        ("age" + " " * 200_000, "has 200,003 characters, and the limit is 200,000"),
    ],
    ids=["brackets", "calls", "sum", "macros", "cases", "long"],
)
def test_sql_past_a_limit_is_refused(convert, setting, sql, expected):
    with pytest.raises(InputError, match=f"source.{setting}: .*{expected}"):
        convert(DATA, **{setting: sql})


def test_long_sql_within_the_limits_runs(convert):
    assert len(convert(DATA, where="case when age > 17 then " * 40 + "true" + " else false end" * 40)) == 2
    assert len(convert(DATA, where=" + ".join(["age"] * 250) + " > 5000")) == 2
    assert len(convert(DATA, where=" and ".join(f"age <> {age}" for age in range(20, 320) if age != 45))) == 2
