import io
import json
import signal
import subprocess
import sys
import types

import numpy as np
import pandas as pd
import pytest

import jaxfd
from jaxfd import cli, metrics
from jaxfd.events import Event
from jaxfd.findings import FalseAlarms, Findings
from jaxfd.io import text
from jaxfd.stream import Ended, Update
from tests.signals import machine

NAMES, ROWS, FAULT = ["i_a", "i_b", "i_c", "u_dc"], 3000, slice(1500, 1560)


def table(values):
    return pd.DataFrame(values, columns=NAMES).assign(time=np.arange(len(values)) / 1000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("detect")
    jaxfd.save(jaxfd.fit(table(machine(6000)), "linear"), folder / "model.npz")
    x = machine(ROWS, seed=5)
    table(x).to_csv(folder / "healthy.csv", index=False)
    x[FAULT, 3] += 6 * (-1) ** np.arange(60)
    x[[400, 2990], 1] = np.nan
    faulty = table(x).assign(label=0)
    faulty.loc[FAULT.start : FAULT.stop - 1, "label"] = 1
    faulty.loc[2200:, "time"] += 5
    faulty.to_csv(folder / "faulty.csv", index=False)
    return folder


@pytest.fixture
def detect(folder, monkeypatch, capsys):
    """Runs the command, with files in many pieces, and gives what it printed."""
    monkeypatch.chdir(folder)
    monkeypatch.setattr(text, "BLOCK", 40_000)

    def run(*arguments, status=0, stdin=None):
        monkeypatch.setattr(sys, "stdin", types.SimpleNamespace(buffer=stdin))
        assert cli.run(["detect", "model.npz", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def expected(rows=slice(None), **rule):
    return jaxfd.detect(jaxfd.load("model.npz"), jaxfd.read("faulty.csv")[rows], **rule)


def assert_events(printed, events, first=0):
    assert events
    assert [(e["start"], e["stop"], e["start_time"], tuple(e["channels"])) for e in printed] == [
        (e.start + first, e.stop + first, e.start_time, e.channels) for e in events
    ]
    assert [e["peak"] for e in printed] == pytest.approx([e.peak for e in events], rel=1e-4)


def test_json_and_scores_are_those_of_the_whole_file(detect, tmp_path):
    summary, result = json.loads(detect("faulty.csv", "--json", "-o", tmp_path / "out.csv").out), expected()
    assert_events(summary["events"], result.events)
    counts = [summary[key] for key in ("verdict", "rows", "valid", "missing", "alarms")]
    assert counts == ["fault", ROWS, result.valid.sum(), 2, result.alarm.sum()]
    assert [e["start"] for e in summary["events"] if e["stands_out"]] == [pytest.approx(FAULT.start, abs=16)]
    frame = pd.read_csv(tmp_path / "out.csv", index_col="row").rename_axis(None)
    pd.testing.assert_frame_equal(frame, result.to_frame(), check_dtype=False, rtol=1e-4, atol=1e-5)


def test_rows_and_the_rule_reach_the_events_and_the_metrics(detect):
    summary = json.loads(
        detect("faulty.csv", "--json", "--rows", "700:2500", "-k", 2, "-n", 3, "--merge", 2).out
    )
    result = expected(slice(700, 2500), k=2, n=3, merge=2)
    assert_events(summary["events"], result.events, first=700)
    labels, alarm = result.recording.labels[result.valid], result.alarm[result.valid]
    assert summary["metrics"]["detection_rate"] == metrics.detection_rate(labels, alarm)
    assert summary["metrics"]["false_alarm_rate"] == metrics.false_alarm_rate(labels, alarm)


def test_text_leads_with_the_verdict_and_leaves_out_the_usual_false_alarms(detect):
    lines = detect("faulty.csv").out.strip().splitlines()
    assert lines[0].startswith("faulty.csv: Fault likely: the clearest event is at rows 1,500 to")
    assert lines[0].endswith("on u_dc.")
    assert lines[-2].split()[0] == "start"
    assert len(expected().events) > 1
    assert any("1 of 1 found" in line for line in lines)


def test_each_file_has_its_own_verdict(detect):
    assert detect("healthy.csv").out.startswith("healthy.csv: No fault found.")
    assert "No row could be judged" in detect("healthy.csv", "--rows", ":1").out
    files = json.loads(detect("faulty.csv", "healthy.csv", "--json").out)["files"]
    assert [(file["verdict"], "metrics" in file) for file in files] == [("fault", True), ("healthy", False)]


@pytest.mark.parametrize(
    ("rows", "every", "length", "peak", "verdict"),
    [
        (10_000, 200, 1, 3, "healthy"),
        (10_000, 20, 4, 1.5, "doubtful"),
        (10_000, 10_000, 1, 6, "fault"),
        (10_000, 10_000, 20, 3, "fault"),
        (10_000, 10_000, 5000, 1.1, "fault"),
        (1_000_000, 1_000_000, 20, 3, "healthy"),
    ],
)
def test_the_verdict_allows_for_false_alarms(folder, rows, every, length, peak, verdict):
    model = jaxfd.load(folder / "model.npz")
    alarm, findings = np.arange(rows) % every < length, Findings(model)
    events = [Event(start, start + length, None, None, peak) for start in range(0, rows, every)]
    ended = [Ended(event, machine(length), model) for event in events]
    findings.add(Update(0, peak * alarm, alarm, ended=ended), None)
    assert findings.verdict()[0] == verdict


def test_standard_input_gives_a_line_as_each_event_begins_and_ends(detect, folder):
    printed = detect("-", stdin=io.BytesIO((folder / "faulty.csv").read_bytes()))
    lines = [json.loads(line) for line in printed.out.splitlines()]
    assert [line["event"] for line in lines] == ["begin", "end"] * (len(lines) // 2)
    assert [line["start"] for line in lines[::2]] == [line["start"] for line in lines[1::2]]
    assert_events(lines[1::2], expected().events)
    assert printed.err.startswith("jaxfd: Fault likely")


def test_an_interruption_leaves_the_old_scores_whole(detect, folder, tmp_path):
    class Interrupted(io.BytesIO):
        def read1(self, size):
            if self.tell() > 100_000:
                raise KeyboardInterrupt
            return super().read1(size)

    (tmp_path / "out.csv").write_text(old := '"row","score"')
    detect(
        "-", "-o", tmp_path / "out.csv", stdin=Interrupted((folder / "faulty.csv").read_bytes()), status=130
    )
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", old)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["faulty.csv", "-o", "faulty.csv"], "will not write"),
        (["faulty.csv", "healthy.csv", "-o", "out.csv"], "one file at a time"),
        (["faulty.csv", "-"], "without other files"),
        (["faulty.csv", "--rows", "9000:", "-o", "out.csv"], "takes none of the 3,000 rows"),
        (["faulty.csv", "-k", "3"], "k ≤ n"),
        (["absent.csv", "-o", "out.csv"], "absent.csv: No such file"),
    ],
)
def test_mistakes_get_one_line_and_write_nothing(detect, folder, arguments, message):
    (line,) = detect(*arguments, status=1).err.splitlines()
    assert message in line
    assert len(list(folder.iterdir())) == 3


@pytest.mark.parametrize("ending", ["Ctrl-C", pytest.param("closed pipe", marks=pytest.mark.slow)])
def test_a_live_pipe_reports_before_its_end_and_stops_cleanly(folder, tmp_path, monkeypatch, ending):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    lines = (folder / "faulty.csv").read_bytes().splitlines(keepends=True)
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    command = [sys.executable, "-m", "jaxfd", "detect", "model.npz", "-"]
    with subprocess.Popen(command, cwd=folder, bufsize=0, **pipes) as process:
        process.stdin.write(b"".join(lines[:1] + lines[FAULT.start - 200 : FAULT.start + 30]))
        assert json.loads(process.stdout.readline())["event"] == "begin"
        if ending == "Ctrl-C":
            process.send_signal(signal.SIGINT)
        else:
            process.stdout.close()
            process.stdin.write(b"".join(lines[FAULT.start + 30 : FAULT.start + 600]))
            process.stdin.close()
        assert process.wait(30) == (130 if ending == "Ctrl-C" else 141)
        assert process.stderr.read() == b""


def test_channels_may_have_other_names_than_the_models(detect):
    pd.read_csv("healthy.csv").rename(columns={"i_a": "Ia (A)", "i_b": "x"}).to_csv("other.csv", index=False)
    found = json.loads(detect("other.csv", "--channels", "Ia (A),x,i_c,u_dc", "--json").out)
    assert_events(found["events"], jaxfd.detect(jaxfd.load("model.npz"), jaxfd.read("healthy.csv")).events)
    for channels in ("x,i_c", "i_c,x,Ia (A),u_dc"):
        assert "in that order" in detect("other.csv", "--channels", channels, status=1).err


def test_a_dead_sensor_is_not_called_healthy(detect):
    x = machine(ROWS, seed=5)
    x[1000:, 1] = np.nan
    table(x).to_csv("dead.csv", index=False)
    assert json.loads(detect("dead.csv", "--json").out)["verdict"] == "doubtful"


def test_scores_are_not_written_under_another_formats_name(detect):
    assert "writes CSV" in detect("healthy.csv", "-o", "scores.parquet", status=1).err


def test_an_event_that_barely_stands_out_is_not_clear(folder):
    usual = FalseAlarms(jaxfd.load(folder / "model.npz"), ROWS)
    events = [Event(0, rows, None, None, peak) for rows, peak in ((23, 2.1), (23, 3.1), (300, 2.1))]
    assert all(map(usual.stands_out, events))
    assert list(map(usual.is_clear, events)) == [False, True, True]
