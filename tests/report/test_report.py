import base64
import dataclasses
import functools
import json
import re
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxfd
from jaxfd import Recording, cli, isolation, location, plot, report
from jaxfd.report import Digest, _digest, _page
from jaxfd.report._envelope import SCORE
from jaxfd.stream import Stream
from tests.signals import fitted, machine

NAMES = ("_under", "$x^{$ 电流", "a\x1b[1m", "<script>alert(1)</script>")
BUZZ = 6 * (-1) ** np.arange(200)


@functools.cache
def model():
    return dataclasses.replace(fitted("linear"), channels=NAMES, named=True)


def recording(rows=3000, *faults, seed=5):
    x, labels = machine(rows, seed), np.zeros(rows, bool)
    for start, stop, channel in faults:
        x[start:stop, channel] += np.resize(BUZZ, stop - start)
        labels[start:stop] = True
    return Recording(x, NAMES, np.arange(rows) / 1000, 1000.0, labels)


@functools.cache
def result():
    return jaxfd.detect(model(), recording(3000, (1500, 1700, 3)))


def fault():
    return max(result().events, key=lambda event: event.peak)


class Page(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)
        images = [link.partition("base64,")[2] for link in self.links if link.startswith("data:image")]
        self.figures = [ElementTree.fromstring(base64.b64decode(image)) for image in images]

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.links += [value for name, value in attrs if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        if "body" in self.tags:
            self.text = re.sub(r"\s+", " ", f"{self.text} {data}")


def test_the_page_leads_with_the_verdict_stands_alone_and_keeps_names_as_text(tmp_path):
    report.write(Digest.of(result(), "<b>run</b>.csv"), tmp_path / "report.html", title="<u>Bench</u>")
    page = Page((tmp_path / "report.html").read_text("utf-8"))
    assert page.text.startswith(
        " <u>Bench</u> <b>run</b>.csv Fault likely The clearest event is at rows 1,500"
    )
    assert all(words in page.text for words in (f"on {NAMES[3]}", "1.5000 s", "1 of 1 found", "1% asked"))
    assert not {"script", "u"} & set(page.tags)
    assert all(link.startswith(("data:", "#")) for link in page.links)
    assert len(page.figures) == 3
    assert {NAMES[0], NAMES[1], "a [1m", NAMES[3]} <= set(page.figures[0].itertext())


def test_false_alarms_are_no_fault_and_nothing_judged_is_said_so():
    healthy, empty = jaxfd.detect(model(), machine(3000, 5)), jaxfd.detect(model(), np.full((1, 4), np.nan))
    assert healthy.events
    page = Page(report.html([healthy, empty]))
    assert re.search("Recording 1 No fault found .* Recording 2 No row could be judged", page.text)
    assert "Against the labels" not in page.text


@pytest.mark.parametrize("block", [700, 30_000])
def test_pieces_give_the_digest_of_the_whole(block, monkeypatch):
    monkeypatch.setattr(_digest, "PIECE", 4096)
    run = recording(30_000, (10, 60, 0), (4090, 4200, 3), (6000, 26_000, 1), (29_950, 30_000, 3))
    detection, stream, pieces = jaxfd.detect(model(), run), Stream(model()), Digest(model())
    for start in range(0, len(run), block):
        pieces.add(stream.push(run[start : start + block]), run[start : start + block])
    pieces.add(stream.flush(), None)
    whole = Digest.of(detection)
    assert (whole.counts, whole.verdict(), whole.events) == (pieces.counts, pieces.verdict(), pieces.events)
    assert whole.standing_out == 4
    assert set(whole.shown()) <= set(detection.events)
    np.testing.assert_allclose(pieces.envelope.high, whole.envelope.high, rtol=1e-3)
    for digest in (whole, pieces):
        for event in digest.shown():
            rows = digest.around(event)
            assert rows.first == max(event.start - location.BEFORE, 0)
            assert rows.stop >= min(event.start + _digest.NAMED_FROM, len(run))
            np.testing.assert_array_equal(rows.values, run.values[rows.first : rows.stop])
            np.testing.assert_allclose(
                rows.table[:, SCORE], detection.score[rows.first : rows.stop], rtol=1e-3
            )


def test_detect_writes_the_report_and_names_the_faults(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    examples = {
        name: [recording(3000, (1000, 1200, channel), seed=seed) for seed in (1, 2)]
        for name, channel in [("<i>phase</i>", 0), ("link", 3)]
    }
    jaxfd.save(isolation.learn_faults(model(), examples), "faults.npz")
    jaxfd.save(model(), "model.npz")
    pd.DataFrame(recording(3000, (900, 1100, 0), (2000, 2200, 3)).values, columns=NAMES).to_parquet(
        "run.parquet"
    )
    command = ["detect", "model.npz", "run.parquet", "--library", "faults.npz", "--rows", "500:"]

    assert cli.run([*command, "--json"]) == 0
    events = json.loads(capsys.readouterr().out)["events"]
    assert [(e["start"], e["fault"]) for e in events if e["fault"]] == [(900, "<i>phase</i>"), (2000, "link")]
    assert cli.run([*command, "--report", "report.html"]) == 0
    assert capsys.readouterr().out.split()[-1] == "link"
    assert "Event 1: <i>phase</i> row 900" in Page((tmp_path / "report.html").read_text("utf-8")).text
    assert cli.run([*command, "--report", "faults.npz"]) == 1
    with pytest.raises(ValueError, match="library was not learnt for this model"):
        Digest(fitted("linear"), library=isolation.learn_faults(model(), examples))


def test_plots_draw_on_the_given_axes():
    figure = Figure()
    whole, close, lanes, bars = figure.subplots(4)
    assert plot.score(result(), ax=whole) is whole
    (alarms,) = (line for line in whole.lines if line.get_label() == "alarm")
    assert np.nanmax(alarms.get_ydata()) == np.nanmax(result().score)
    left, right = plot.score(result(), fault(), ax=close).get_xlim()
    assert 1 < left < fault().start_time < fault().stop_time < right < 2.5
    plot.signals(result(), fault(), channels=NAMES[1::-1], ax=lanes)
    assert [text.get_text() for text in lanes.texts[::2]] == [NAMES[1], NAMES[0]]
    assert (
        plot.contributions(result(), fault(), ax=bars).get_yticklabels()[0].get_text().startswith("<script>")
    )
    with pytest.warns(UserWarning, match="Glyph"):
        figure.draw_without_rendering()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: report.html(machine(10)), "expected the result of jaxfd.detect"),
        (lambda: report.html([]), "got none"),
        (lambda: report.html(Digest(model())), "no rows"),
        (lambda: plot.score(machine(10)), "expected the result of jaxfd.detect"),
        (lambda: plot.score(result(), Figure().subplots()), "ax="),
        (lambda: plot.signals(result(), channels=["speed"]), "no column named 'speed'"),
    ],
)
def test_mistakes_are_explained(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.slow
def test_ten_million_rows_stay_under_five_megabytes_and_keep_a_spike():
    piece, stream, digest = machine(200_000).astype(np.float32), Stream(model()), Digest(model())
    for number in range(50):
        x = piece.copy()
        x[50_000:55_000, 0] += np.resize(BUZZ, 5000) * (number % 2)
        x[123_457, 3] += 5000 * (number == 30)
        digest.add(stream.push(x), Recording(x))
    digest.add(stream.flush(), None)
    source = report.html(digest)
    assert len(source.encode()) < 5e6
    assert digest.shown()[0].start <= 6_123_457 < digest.shown()[0].stop, digest.shown()[:3]
    assert any(re.fullmatch(r"59\d.* to 5\d{3}", text) for text in Page(source).figures[0].itertext())


def test_a_full_page_keeps_the_plots_of_faults(monkeypatch):
    monkeypatch.setattr(_page, "PLOT_BYTES", 1)
    page = report.html([jaxfd.detect(model(), recording()), result()])
    healthy, faulty = page.split("<section")[1:]
    assert "no room" in healthy
    assert "<img" not in healthy
    assert "<img" in faulty
