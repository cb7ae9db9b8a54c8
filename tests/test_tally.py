import numpy as np
import pytest

from jaxfd import metrics, tally
from jaxfd.stream import Update


@pytest.mark.parametrize("sample", [10**6, 2000])
def test_metrics_gathered_in_pieces_are_those_of_the_whole(sample, monkeypatch):
    monkeypatch.setattr(tally, "SAMPLE", sample)
    rng, gathered = np.random.default_rng(0), tally.Tally()
    labels = np.repeat(rng.random(1000) < 0.4, 20)
    score = np.where(rng.random(20_000) < 0.1, np.nan, rng.normal(0.3 + 0.2 * labels, 0.3)).astype(np.float32)
    for rows in np.split(np.arange(20_000), np.sort(rng.integers(20_000, size=300))):
        gathered.add(Update(rows[0] if len(rows) else 0, score[rows], score[rows] > 1), labels[rows])
    figures, delays = gathered.figures(), metrics.delays(labels, score)
    for name in ("detection_rate", "false_alarm_rate", "precision"):
        assert figures[name] == getattr(metrics, name)(labels, score)
    assert figures["roc_auc"] == pytest.approx(metrics.roc_auc(labels, score), abs=0.03 * (sample == 2000))
    assert (figures["faults"], figures["faults_found"]) == (len(delays), np.isfinite(delays).sum())
    assert figures["median_delay"] == np.nanmedian(delays)
