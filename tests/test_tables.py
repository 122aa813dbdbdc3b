import numpy as np
import pandas as pd
import pytest

from jbandit.envs import Empirical

LONG = "variant,revenue\nNA,1.5\n01,2\nNA,-0.5\n割引,1234.5\n01,4\n"
EXPECTED = {"NA": [-0.5, 1.5], "01": [2, 4], "割引": [1234.5]}
EUROPEAN = LONG.replace(",", ";").replace(".", ",")


def contents(env):
    arms = np.split(np.asarray(env.values), np.asarray(env.starts[1:]))
    return dict(zip(env.labels, (arm.tolist() for arm in arms), strict=True))


@pytest.fixture
def read(tmp_path):
    def read(text, arm="variant", reward="revenue", **options):
        path = tmp_path / "table.csv"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return contents(Empirical.from_csv(path, arm, reward, **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        LONG,
        LONG.replace(",", ";"),
        LONG.replace(",", "\t"),
        LONG.replace(",", " , "),
        "\ufeff" + LONG.replace("\n", "\r\n"),
        LONG.replace("\n", "\r"),
        LONG.replace("-", "\N{MINUS SIGN}"),
        "\n" + LONG.replace("\n", "\n\n,\n"),
        ",\n" + LONG,
        LONG.replace("\n", ",,\n"),
        "".join(f",{line}\n" for line in LONG.splitlines()),
        LONG.replace("variant,revenue", " Variant ,REVENUE\xa0"),
        LONG.replace("NA", '"NA"').rstrip(),
        LONG.replace(",", ";").replace("\n", ";note, or not\n"),
    ],
)
def test_files_as_spreadsheets_save_them(read, text):
    assert list(read(text).items()) == list(EXPECTED.items())


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ("Results\n" + LONG, "skip_rows", {"skip_rows": 1}),
        ("Results,\n,\n" + LONG, "skip_rows", {"skip_rows": 2}),
        (EUROPEAN, "row 2 of column 'revenue' holds '1,5'.*decimal=','", {"decimal": ","}),
        (LONG.replace("1234.5", '"1,234.5"'), "row 5.*thousands", {"thousands": ","}),
        (EUROPEAN.replace("1234", "1.234"), "decimal", {"decimal": ",", "thousands": "."}),
        (LONG + "\n01,\n", "row 8 of column 'revenue' is empty.*skip_empty", {"skip_empty": True}),
        (LONG.encode("cp932"), "not utf-8.*encoding", {"encoding": "cp932"}),
        (LONG.encode("utf-16"), "not utf-8.*encoding", {"encoding": "utf-16"}),
        (EUROPEAN.replace("1234", "1\u202f234"), "decimal", {"decimal": ",", "thousands": " "}),
        (LONG.replace(",", ":"), "separator", {"separator": ":"}),
        (LONG.replace(",", " "), "separator", {"separator": " "}),
    ],
)
def test_an_unclear_file_is_refused_with_the_option_that_mends_it(read, text, message, remedy):
    with pytest.raises(ValueError, match=message):
        read(text)
    assert read(text, **remedy) == EXPECTED


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (LONG, {"reward": "sales"}, "reward: there is no column 'sales'.*'variant', 'revenue'"),
        (LONG, {"reward": None}, "both arm and reward"),
        (LONG, {"reward": "variant"}, "other than .variant."),
        (LONG, {"decimal": ","}, "holds '1.5'"),
        (LONG, {"encoding": "nonsense"}, "encoding 'nonsense' is unknown"),
        (LONG, {"arm": None, "reward": None}, "holds '割引'.*--arm"),
        (LONG + "01,1,5\n", {}, "line 7"),
        (LONG.replace("NA,1.5", "NA,1,5"), {}, "line 2"),
        (LONG + "01,inf\n", {}, "row 7.*not a finite number"),
        (LONG + "01,NaN\n", {}, "row 7.*is empty or NaN.*skip_empty"),
        (LONG + ",3\n", {}, "row 7 of column 'variant' is empty"),
        (LONG + "Total,1241.5\n", {}, "row 7 is a total"),
        ("variant,revenue,revenue\na,1,2\n", {}, "2 columns are named"),
        ("variant,revenue\na,\nb,1\n", {"skip_empty": True}, "'a'.*one or more"),
        ("variant;revenue\na;0,125\n", {"thousands": ","}, "holds '0,125'"),
        ("variant;revenue\na;1.200\na;950\n", {}, "'1.200', whose point may mark thousands"),
        ('variant,revenue\n"a,1\nb,2\n"c,3\n', {}, "close its quote"),
        ("1.5,2.5\n3,4\n", {"arm": None, "reward": None}, "header holds numbers"),
        ("n,a\n1,1\n2,3\nTotal,4\n", {"arm": None, "reward": None, "columns": ["a"]}, "a total"),
        (LONG, {"separator": "comma"}, "one character"),
        ("variant,revenue\n", {}, "no rows"),
        ("", {}, "no rows"),
    ],
)
def test_a_bad_file_is_refused(read, text, options, message):
    with pytest.raises(ValueError, match=message):
        read(text, **options)


def test_commas_in_a_semicolon_header_and_truth_values(read):
    assert read("A, old, dear;B\nTRUE;2\nFALSE;3\n", None, None) == {
        "A, old, dear": [0, 1],
        "B": [2, 3],
    }
    assert read("variant;revenue\na;1.200\na;950\n", decimal=".")["a"] == pytest.approx([1.2, 950])


def test_one_column_an_arm(read):
    assert read("NA;01;割引\n1.5;2;1234.5\n-0.5;4;\n", None, None) == EXPECTED
    assert read("a,A\n1,2\n", None, None) == {"a": [1], "A": [2]}
    with_index = ",a,b\n0,1,\n1,2,3\n"
    with pytest.raises(ValueError, match=r"no name.*columns="):
        read(with_index, None, None)
    with pytest.raises(ValueError, match="row 2 of column 'b' is empty"):
        read(with_index, None, None, columns=["a", "b"])
    assert read(with_index, None, None, columns=["b", "a"], skip_empty=True) == {
        "b": [3],
        "a": [1, 2],
    }


def test_data_frames_keep_their_labels():
    frame = pd.DataFrame({"price": [20, 5, 20], "sold": [True, False, False]}, index=[7, 7, 3])
    assert contents(Empirical.from_dataframe(frame, "price", "sold")) == {20: [0, 1], 5: [0]}
    wide = pd.DataFrame({"a": [1.0, 2.0], "b": pd.array([3, None], "Int64")})
    assert contents(Empirical.from_dataframe(wide)) == {"a": [1, 2], "b": [3]}
    with pytest.raises(ValueError, match="row 1 of column 'b' is empty or NaN"):
        Empirical.from_dataframe(wide, "a", "b")
    assert Empirical(frame.groupby("price").sold.apply(list)).labels == (5, 20)


def test_several_columns_name_an_arm(tmp_path):
    (path := tmp_path / "past.csv").write_text("test,variant,y\n07,A,1\n07,B,2\n8,A,3\n07,A,5\n")
    found = Empirical.from_csv(path, ["test", "variant"], "y").observations()
    assert {label: x.tolist() for label, x in found.items()} == {
        "07 / A": [1, 5],
        "07 / B": [2],
        "8 / A": [3],
    }
    for text, message in [("a,,1", "'variant' is empty"), ("a / b,c,1\na,b / c,2", "is repeated")]:
        path.write_text(f"test,variant,y\nx,y,0\n{text}")
        with pytest.raises(ValueError, match=message):
            Empirical.from_csv(path, ["test", "variant"], "y")
