"""The table finder, through `read`: files as people and instruments save them, and fuzzing."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxfd.io.reader import read

NAN = np.nan
ROWS = [[1.5, -2.25], [0.5, 4.75], [2.5, 0.125]]
YOKOGAWA = "Model,DL850\nTraceName,CH1,CH2\nBlockSize,3,3\nHUnit,s,s\nTime,9:00:00,9:00:00\nPointNo.,1,1\n"


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "run.csv"

    def load(content, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return load


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "names", "values"),
    [
        ("# a b\n1.5 -2.25\n0.5 4.75\n2.5 0.125", "a,b", ROWS),
        ("# a,b\n1.5 -2.25\n0.5 4.75\n2.5 0.125", "a,b", ROWS),
        ("I a (A)   U dc\n1.5 -2.25\n0.5 4.75\n2.5 0.125", "I a (A),U dc", ROWS),
        ('"a\n(A)",b\n1.5,-2.25\n0.5,4.75\n2.5,0.125', "a (A),b", ROWS),
        ('sep=,\na,b\n"1,5","-2,25"\n"0,5","4,75"\n"2,5","0,125"', "a,b", ROWS),
        ("a;b\n1.5;-2,25\n0.5;4,75\n2.5;0,125", "a,b", ROWS),
        ("a,b\n-,-\n1.5,(2.25)\n0.5,4.75\n2.5,0.125\nTotal,4.5", "a,b", ROWS),
        ("a,b\n1.5,−2.25\n# paused, resumed\n5D-1,4.75\na,b\n2.5,0.125", "a,b", ROWS),
        ("Motor,Drive\na,b\nA,V\nSmp,Avg\n1.5,-2.25\n0.5,4.75\n2.5,0.125", "a,b", ROWS),
        (",a,b\n0,1.5,-2.25\n1,0.5,4.75\n2,2.5,0.125", "a,b", ROWS),
        ('"a" "b"\n"1" 1.5 -2.25\n"2" 0.5 4.75\n"3" 2.5 0.125', "a,b", ROWS),
        ("time,101,102\n0.0,1.5,-2.25\n0.1,0.5,4.75\n0.2,2.5,0.125", "101,102", ROWS),
        ('a,b,note\n1.5,-2.25,"two\nlines"\n0.5,4.75,"5 inch\n2.5,0.125,hot, then cold', "a,b", ROWS),
        ('a,note,b\n1.5,"x,-2.25\n0.5,y",4.75\n2.5,z,0.125', "a,b", ROWS),
        ("Rate,1000,Hz\nGain,2,3\nmode,a,b\nrun,1.5,-2.25\nrun,0.5,4.75\nidle,2.5,0.125", "a,b", ROWS),
        ("0,1,2\n1.5,2.5,0.5\n0.5,1.5,2.5", None, [[1.5, 2.5, 0.5], [0.5, 1.5, 2.5]]),
        ("a\t\tb\n1.5\t-2.25\n0.5\t4.75\n2.5\t0.125", "a,b", ROWS),
        (YOKOGAWA + ",1.5,-2.25\n,0.5,4.75\n,2.5,0.125\n", "CH1,CH2", ROWS),
        ("a b\n1.5 -2.25\n\f\n0.5 4.75\n2.5 0.125", "a,b", ROWS),
        ("V,V\n1.5,-2.25\n0.5,4.75\n2.5,0.125", "V,V (2)", ROWS),
        ("u\n1,5\n2,25\n3\n0,5", "u", [[1.5], [2.25], [3], [0.5]]),
        ("a, b\n38, -4\n1, 3", "a,b", [[38, -4], [1, 3]]),
        ("1,05\n2,25\n", None, [[1.05], [2.25]]),
        ("7,5\n2,25\n", None, [[7, 5], [2, 25]]),
        ('a,b\n"1,234.5",7\n"1,000",8', "a,b", [[1234.5, 7], [1000, 8]]),
        ("a;b\n1.234,5;7\n1.000;8", "a,b", [[1234.5, 7], [1000, 8]]),
        ("#DIV/0!,2.5\n1.5,2\n3.5,1", None, [[NAN, 2.5], [1.5, 2], [3.5, 1]]),
        (
            "a,b\nERR,ERR\n,\n1.5,2\nNaN,NaN\n3.5,1\n4",
            "a,b",
            [[NAN, NAN], [NAN, NAN], [1.5, 2], [NAN, NAN], [3.5, 1], [4, NAN]],
        ),
        ("a,b\n5.5\n1.5,2\n3.5,1\n", "a,b", [[5.5, NAN], [1.5, 2], [3.5, 1]]),
    ],
)
def test_finds_the_table(load, content, names, values):
    run = load(content)
    assert run.channels == (names and tuple(names.split(",")))
    np.testing.assert_array_equal(run.values, values)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("timed", [False, True])
def test_labview_segments_are_one_table(load, timed):
    x = np.random.default_rng(0).normal(size=(60, 2)).round(3)
    lines = ["LabVIEW Measurement\t", "Multi_Headings\tYes", "***End_of_Header***\t"]
    for row, (a, b) in enumerate(x):
        if not row % 10:
            settings = {"Samples": 10, "Time": f"09:00:{row:02}", "X0": row / 50, "Delta_X": 0.02}
            lines += ["\t", *(f"{key}\t{value}\t{value}\t" for key, value in settings.items())]
            lines += ["***End_of_Header***\t\t\t", "X_Value\ta\tb\tComment"]
        lines.append(f"{row / 50 if timed else ''}\t{a}\t{b}")
    run = load("\r\n".join(lines))
    np.testing.assert_array_equal(run.values, x)
    assert run.rate == pytest.approx(50)


def test_settings_beside_the_samples(load):
    samples = np.random.default_rng(0).normal(size=50).round(3)
    beside = ["Record Length,50", "Source,CH1", "Scale,0.5", *[","] * 47]
    run = load(
        "".join(f"{s},,{i / 100},{x},\n" for i, (s, x) in enumerate(zip(beside, samples, strict=True)))
    )
    np.testing.assert_array_equal(run.values, samples[:, None])
    assert run.rate == pytest.approx(100)


@pytest.mark.parametrize(
    ("content", "message", "rows"),
    [
        ("a,b\r\n1.5,2\r\n\r\n2.5,2x\r\n3.5,1", "line 4, column 'b': '2x' is not a number", 3),
        ("oops,2.5\n1.5,2\n3.5,1", "line 1, column 1: 'oops'", 3),
        ("a,b\n1.5,2\n2.5,1,7\n3.5,1\n0.5,3", "line 3: 3 cells where the table has 2", 4),
        ("a b\n1.5 2\n2.5\n3.5 1\n0.5 3", "line 3: 1 cells where the table has 2", 4),
        ("a,b\n1.5,2,7\n3.5,1,0", "so they are read without names", 2),
        ("time,a\n" + "0,1.5\n1,2\n" * 60, "the time has 59 gaps in 120 rows", 120),
        ("rate,gain\n1000,2\na,b\n1.5,2\n3.5,1\n0.5,3", "above line 4 are taken for settings", 3),
    ],
)
def test_what_is_not_read_is_reported(load, content, message, rows):
    with pytest.warns(UserWarning, match=message):
        assert len(load(content)) == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\n", "no rows of numbers"),
        ("time,label\n0,0\n1,0", "no column is a sensor"),
        ("a,b\n1,5,2,25\n3,5,4,75", "names 2 columns, but the rows have 4 cells"),
        ("a\tb\n1,234\t5\n987\t6", "'1,234' in column 1 could be 1.234 or 1234.0: set decimal"),
        ("µ,b\n1,2".encode("cp1252"), "not utf-8 text: set encoding"),
        ("a,b\n1,2".encode("utf-16"), "not utf-8 text: set encoding"),
        ("1," * 30_000, "at most 20,000 columns"),
    ],
    ids=range(8),
)
def test_refusals_name_the_cause(load, content, message):
    with pytest.raises(ValueError, match=message):
        load(content)


def test_options_settle_what_is_open(load):
    assert load("a\tb\n1,234\t5\n987\t6", decimal=".").values[0, 0] == 1234
    assert load("7,5\n2,25\n", decimal=",").values.tolist() == [[7.5], [2.25]]
    assert load("µ,b\n1,2".encode("utf-16"), encoding="utf-16").channels == ("µ", "b")


PREAMBLE = [
    "Motor test 7",
    "Rate|1000|Hz",
    "",
    "Operator|J. Smith",
    "# gain = 2.5",
    "Date|2027-01-04",
    "[Data]",
]


@st.composite
def files(draw):
    """A table, saved in any mix of the ways that are read, with the names and values that it holds."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    rows, width = draw(st.sampled_from([6, 17, 40, 250])), draw(st.integers(2, 5))
    delimiter = draw(st.sampled_from([",", ";", "\t", " ", "   ", ", ", "|"]))
    header, units, timed, note, comma, trailing, quoted, holes = (draw(st.booleans()) for _ in range(8))
    spelling = draw(st.sampled_from(["{:.2f}", "{:.4f}", "{:+.6E}", "{:.5g}"] + ["{:.0f}"] * header))
    table = [[spelling.format(x) for x in row] for row in rng.normal(0, 300, (rows, width))]
    values = np.array(table, float)
    for row in rng.choice(rows, 2 * holes, replace=False):
        column = rng.integers(width)
        table[row][column] = rng.choice(["NaN", "#N/A", "ERR", "-"] + [""] * (not delimiter.isspace()))
        values[row, column] = NAN
    names = [f"ch{i}" for i in range(width)]
    lines = [names] * header + [["mV"] * width] * (header and units) + table
    if timed and header:
        times = ["Time"] + ["s"] * units + [f"{i / 50:.2f}" for i in range(rows)]
        lines = [[time, *line] for time, line in zip(times, lines, strict=True)]
    if comma and ("," not in delimiter or quoted):
        lines = [[cell.replace(".", ",") for cell in line] for line in lines]
    if note:
        at = draw(st.sampled_from([0, 1, 9]))
        words = ["mode"] * header + [""] * (header and units and not delimiter.isspace())
        words += ["-"] * (len(lines) - rows - len(words)) + list(rng.choice(["run", "idle"], rows))
        lines = [[*line[:at], word, *line[at:]] for word, line in zip(words, lines, strict=True)]
    text = [
        delimiter.join(f'"{cell}"' if quoted else cell for cell in line) + delimiter * trailing
        for line in lines
    ]
    for _ in range(draw(st.integers(0, 3))):
        spacers = ["", "  "] + [delimiter * rng.integers(1, 7)] * (timed and header)
        text.insert(rng.integers(len(text) + 1), rng.choice(spacers))
    preamble = draw(st.lists(st.sampled_from(PREAMBLE if header else ["Log", ""]), max_size=4))
    end = draw(st.sampled_from(["\n", "\r\n", "\r"]))
    text = end.join([line.replace("|", delimiter) for line in preamble] + text)
    text = draw(st.sampled_from(["", "\ufeff"])) + text + draw(st.sampled_from(["", end]))
    return text, tuple(names) if header else None, values


@settings(max_examples=250, deadline=None, derandomize=True, database=None)
@given(files())
def test_any_mix_of_conventions_reads_the_same(load, file):
    text, names, values = file
    with warnings.catch_warnings(action="error"):
        run = load(text)
    assert run.channels == names
    np.testing.assert_array_equal(run.values, values)


DEBRIS = [
    b'"',
    b",",
    b";",
    b"\t",
    b" ",
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b"#",
    b"-",
    b"1e999",
    b"12:30",
    b"1/2/27",
    b"\x0c",
]


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(
    files(),
    st.lists(st.tuples(st.integers(0, 300), st.integers(0, 30), st.sampled_from(DEBRIS)), max_size=8),
    st.integers(0, 900),
)
def test_a_damaged_file_is_read_or_refused_in_one_line(load, file, edits, length):
    content = file[0].encode()[:length]
    for at, cut, debris in edits:
        content = content[:at] + debris + content[at + cut :]
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            run = load(content)
    except ValueError as error:
        message = str(error)
        assert "\n" not in message
        assert any(
            cause in message for cause in ("found", "empty", "sensor", "set ", "semicolons", "no rows")
        )
    else:
        assert 0 < len(run) <= len(content.splitlines())
        assert run.channels is None or len(run.channels) == run.values.shape[1]
