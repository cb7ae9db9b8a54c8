import datetime
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.io

from jaxfd.io.reader import read, read_pieces

X = np.random.default_rng(0).normal(size=(200, 2))
T = np.arange(200) / 50


def test_parquet_comes_in_pieces(tmp_path):
    x = np.random.default_rng(0).normal(size=(600_000, 2)).astype(np.float32)
    frame = pd.DataFrame(x, pd.date_range("2027-01-04", periods=len(x), freq="ms"), ["a", "b"])
    frame.to_parquet(path := tmp_path / "run.parquet", row_group_size=250_000, use_dictionary=False)
    run = read(path, ["b"])
    np.testing.assert_array_equal(run.values, x[:, 1:], strict=True)
    assert (round(run.rate), len(run.gaps())) == (1000, 0)
    assert len(list(read_pieces(path))) > 1


@pytest.mark.parametrize("suffix", [".npz", ".mat"])
@pytest.mark.parametrize(
    ("variables", "channels"),
    [
        ({"t": T, "a": X[:, 0], "b": X[:, 1], "gain": 2.0, "poles": np.ones(3)}, ("a", "b")),
        ({"tout": T, "yout": X}, None),
        ({"time": T, "x": X.T, "names": np.array(["a", "b"])}, ("a", "b")),
    ],
)
def test_variables(tmp_path, suffix, variables, channels):
    path = tmp_path / f"run{suffix}"
    scipy.io.savemat(path, variables) if suffix == ".mat" else np.savez(path, **variables)
    run = read(path)
    np.testing.assert_array_equal(run.values, X)
    assert (run.channels, round(run.rate)) == (channels, 50)


def test_matlab_names_in_cells_and_in_an_array_of_structures(tmp_path):
    named = np.array([{"Name": name, "Data": x} for name, x in zip("ab", X.T, strict=True)])
    for variables in ({"x": X, "names": np.array(["a", "b"], object)}, {"run": {"Y": named}}):
        scipy.io.savemat(path := tmp_path / "run.mat", variables)
        assert read(path).channels == ("a", "b")
        np.testing.assert_array_equal(read(path).values, X)


def test_dates_in_whole_minutes(tmp_path):
    np.savez(path := tmp_path / "run.npz", time=np.arange(200).astype("datetime64[m]"), x=X)
    assert read(path).rate == pytest.approx(1 / 60)


@pytest.mark.parametrize(("name", "save"), [("run.npy", np.save), ("run.txt", np.savetxt)])
def test_a_wide_matrix_is_transposed_only_when_told(tmp_path, name, save):
    save(path := tmp_path / name, X.T)
    with pytest.raises(ValueError, match="looks transposed"):
        read(path)
    np.testing.assert_array_equal(read(path, transpose=True).values, X)
    np.testing.assert_array_equal(read(path, transpose=False).values, X.T)


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(path := tmp_path / "run.npy", np.array([{}, {}]))
    with pytest.raises(ValueError, match="allow_pickle"):
        read(path)


def test_signals_at_different_rates_are_not_mixed(tmp_path):
    def scope(label, step):
        return {"time": T[::step], "signals": {"values": X[::step, 0], "label": label}}

    scipy.io.savemat(path := tmp_path / "run.mat", {"fast": scope("a", 1), "slow": scope("b", 2)})
    assert (read(path).channels, "b" in read(path).ignored) == (("a",), True)
    assert len(read(path, ["b"])) == len(read(path, group="slow")) == 100
    with pytest.raises(ValueError, match="sampled at different times"):
        read(path, ["a", "b"])


def test_tdms_groups_with_the_same_names_are_separate_runs(tmp_path):
    nptdms = pytest.importorskip("nptdms")
    with nptdms.TdmsWriter(path := tmp_path / "run.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject(f"run {i}", "a", X[:, i].copy()) for i in range(2)])
    np.testing.assert_array_equal(read(path).values, X[:, :1])
    np.testing.assert_array_equal(read(path, group="run 1").values, X[:, 1:])


def test_a_tdms_channel_of_times_outranks_the_default_step(tmp_path):
    nptdms = pytest.importorskip("nptdms")
    channels = {"Time": T.round(1), "a": X[:, 0].copy()}
    with nptdms.TdmsWriter(path := tmp_path / "run.tdms") as writer:
        writer.write_segment([nptdms.ChannelObject("g", *c, {"wf_increment": 1.0}) for c in channels.items()])
    np.testing.assert_array_equal(read(path).time, channels["Time"])


@pytest.mark.parametrize(("version", "name"), [("3.30", "run.mdf"), ("4.10", "run.mf4")])
def test_both_versions_of_mdf(tmp_path, version, name):
    asammdf = pytest.importorskip("asammdf")
    with asammdf.MDF(version=version) as file:
        file.append([asammdf.Signal(x, T, name=name) for name, x in zip("ab", X.T, strict=True)])
        file.save(tmp_path / name)
    np.testing.assert_array_equal(read(tmp_path / name).values, X)


def test_a_comtrade_file_cut_short_gains_no_rows(tmp_path):
    pytest.importorskip("comtrade")
    stamp = "04/01/2027,10:00:00.000000"
    settings = ["bench,1,1999", "1,1A,0D", "1,ia,,,A,0.5,0,0,-99,99,1,1,P", "50", "1", "1000,5", stamp, stamp]
    (tmp_path / "run.cfg").write_text("\n".join([*settings, "ASCII", "1"]))
    (tmp_path / "run.dat").write_text("1,0,4\n2,1000,-6\n3,2000,0\n")
    with pytest.warns(UserWarning, match="ends after 3 of the 5 rows"):
        assert read(tmp_path / "run.dat").values.tolist() == [[2], [-3], [0]]


def test_a_sheet_keeps_its_names_and_numbers_whatever_the_decimal_mark(tmp_path):
    pytest.importorskip("python_calamine")
    pytest.importorskip("openpyxl")
    frame = pd.DataFrame((X + 5).round(3), columns=["PT 1.0", "b"])
    frame.to_excel(path := tmp_path / "run.xlsx", index=False)
    run = read(path, decimal=",")
    assert run.channels == tuple(frame)
    np.testing.assert_allclose(run.values, frame)


def test_a_sheet_with_a_title_units_and_dates(tmp_path):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    sheet, start = book.create_sheet("data"), datetime.datetime(2027, 1, 4)
    rows = [[start + datetime.timedelta(seconds=t), *x] for t, x in zip(T, X, strict=True)]
    rows[7][1] = "#DIV/0!"
    for row in [["Bench 3"], [], ["when", "a", "b"], [None, "A", "V"], *rows]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "run.xlsx")
    run = read(path)
    np.testing.assert_allclose(run.values, np.where(X[7, 0] == X, np.nan, X))
    assert (run.channels, round(run.rate)) == (("a", "b"), 50)


@pytest.mark.parametrize("suffix", [".parquet", ".npz", ".mat", ".tdms", ".cfg", ".xlsx"])
def test_a_damaged_file_is_refused(tmp_path, suffix):
    (path := tmp_path / f"run{suffix}").write_bytes(b"not what it says" * 20)
    with pytest.raises(ValueError, match=r"not a readable|pip install"):
        read(path)


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "asammdf", None)
    (path := tmp_path / "run.MF4").touch()
    with pytest.raises(ValueError, match=r"extra mdf: pip install asammdf"):
        read(path)


@pytest.mark.parametrize(
    ("name", "library", "shape", "rate", "first"),
    [
        ("converter/original/phase-to-phase-short.csv", "numpy", (4620, 50), 4000, 4.461562411056395),
        ("induction-shorts/SC_A0_B2_C0_003.csv", "numpy", (1000, 3), None, -2.66062921077199),
        ("tennessee-eastman/d00_te.dat.gz", "numpy", (960, 52), None, 0.24889),
        ("formats/text/keysight_scope_0.csv", "numpy", (2000, 2), 1e9, -402.01005e-6),
        ("formats/text/picoscope_Hysterese.csv", "numpy", (7817, 2), 390625, 0.00012207),
        ("formats/text/rigol_T4-3.923V.csv", "numpy", (3000, 2), 5e8, -2.7e-4),
        ("formats/text/short.lvm", "numpy", (10, 2), 25600, 0.914018),
        ("formats/mat/struct_with_time_pid0.mat", "numpy", (20174, 2), 1000, 3.33984375),
        ("formats/mat/struct_with_time_fuzzy_plotData1.mat", "numpy", (5001, 6), 1000, 0),
        ("formats/tdms/raw1.tdms", "nptdms", (2000, 7), 50000, -0.18402661),
        ("formats/tdms/big_endian.tdms", "nptdms", (3500, 2), 1000, 0),
        ("formats/mdf/test_batch.mf4", "asammdf", (1051, 3), 100, None),
        ("formats/mdf/ASAP2_Demo_V171.mf4", "asammdf", (12402, 33), 1000, None),
        ("formats/comtrade/sample_ascii.dat", "comtrade", (40, 4), 1200, -9.396057),
        ("formats/comtrade/sample_bin.cfg", "comtrade", (5, 4), 15360, None),
        ("formats/comtrade/sample_float32.cff", "comtrade", (301, 1), 100, None),
    ],
)
def test_public_files(data_dir, name, library, shape, rate, first):
    pytest.importorskip(library)
    run = read(data_dir / name)
    assert (run.values.shape, len(run.gaps())) == (shape, 0)
    assert run.rate == (rate and pytest.approx(rate, rel=1e-4))
    assert first is None or run.values[0, 0] == pytest.approx(first)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formats/mat/timeseries_object_simout.mat", "timeseries"),
        ("formats/mat/v73_testfile1.mat", r"no recording among its variables|pip install"),
        ("formats/mat/v73_testfile2.mat", r"no recording among its variables|pip install"),
        ("tennessee-eastman/d00.dat.gz", "looks transposed"),
    ],
)
def test_public_files_that_are_refused(data_dir, name, message):
    with pytest.raises(ValueError, match=message):
        read(data_dir / name)
