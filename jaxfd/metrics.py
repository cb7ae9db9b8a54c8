"""How well scores find faults, by row and by event.

Every function takes `labels` and `score`, each (time,). A row is faulty where its label is not zero, and
alarms where its score is above `limit`. A boolean `score` is the alarms themselves. Rows whose score is NaN
were not judged and are left out. A figure with nothing to count, such as FDR without faults, is NaN.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from jaxfd.rows import stretches


class EventScores(NamedTuple):
    precision: float  # the share of alarm events that overlap a fault
    recall: float  # the share of faults that hold an alarm
    f1: float


class Roc(NamedTuple):
    """One point for each distinct score, from no alarm to all. The rows at or above `threshold` alarm."""

    far: np.ndarray
    fdr: np.ndarray
    threshold: np.ndarray


def detection_rate(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> float:
    """FDR: the share of faulty rows that alarm."""
    faulty, alarm, valid = _alarms(labels, score, limit)
    return _share(alarm, among=faulty & valid)


recall = detection_rate


def false_alarm_rate(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> float:
    """FAR: the share of healthy rows that alarm."""
    faulty, alarm, valid = _alarms(labels, score, limit)
    return _share(alarm, among=~faulty & valid)


def precision(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> float:
    """The share of alarming rows that are faulty."""
    faulty, alarm, _ = _alarms(labels, score, limit)
    return _share(faulty, among=alarm)


def accuracy(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> float:
    """The share of rows judged rightly."""
    faulty, alarm, valid = _alarms(labels, score, limit)
    return _share(faulty == alarm, among=valid)


def delays(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> np.ndarray:
    """(fault,): the rows from each fault's onset to its first alarm. NaN where none falls within it."""
    faulty, alarm, _ = _alarms(labels, score, limit)
    start, stop = stretches(faulty).T
    first = _next(alarm, start)
    return np.where(first < stop, first - start, np.nan)


def overhangs(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> np.ndarray:
    """(fault,): the rows for which the alarm stays on after each fault, until a quiet row or the next fault.

    NaN where no healthy row is judged between the fault and the next, or the end.
    """
    faulty, alarm, valid = _alarms(labels, score, limit)
    _, stop = stretches(faulty).T
    end = _next(faulty | (valid & ~alarm), stop)
    alarming = np.r_[-1, np.flatnonzero(alarm)]
    last = alarming[np.searchsorted(alarming, end) - 1]
    return np.where(_next(valid, stop) < _next(faulty, stop), np.maximum(last + 1 - stop, 0), np.nan)


def event_scores(labels: ArrayLike, score: ArrayLike, limit: float = 1.0) -> EventScores:
    """Precision, recall and F1 where an unbroken run of alarms, or of faulty rows, counts once.

    A detector that always alarms scores 1 on all three: read them beside the false-alarm rate.
    """
    faulty, alarm, valid = _alarms(labels, score, limit)
    start, stop = stretches(faulty).T
    found = _share(_next(alarm, start) < stop, among=_next(valid, start) < stop)
    start, stop = stretches(alarm[valid]).T
    right = _ratio(np.count_nonzero(_next(faulty[valid], start) < stop), len(start))
    return EventScores(right, found, 0.0 if 0 in (right, found) else 2 * right * found / (right + found))


def limit_at(labels: ArrayLike, score: ArrayLike, far: float) -> float:
    """The lowest limit that at most the share `far` of the healthy rows exceed."""
    if not 0 <= far < 1:
        raise ValueError(f"expected a false-alarm rate from 0 up to 1, such as 0.02, got {far!r}")
    healthy, _ = _by_class(labels, score)
    if not len(healthy):
        return math.nan
    # 0.29 * 100 is just under 29.
    allowed = min(math.floor(far * len(healthy) * (1 + 1e-12)), len(healthy) - 1)
    return float(healthy[-1 - allowed])


def detection_rate_at(labels: ArrayLike, score: ArrayLike, far: float) -> float:
    """FDR at `limit_at(labels, score, far)`, which compares detectors at the same false-alarm rate."""
    limit = limit_at(labels, score, far)
    return math.nan if math.isnan(limit) else detection_rate(labels, np.asarray(score, float), limit)


def roc_curve(labels: ArrayLike, score: ArrayLike) -> Roc:
    """The detection rate against the false-alarm rate, as the threshold falls."""
    healthy, faulty = _by_class(labels, score)
    threshold = np.unique(np.concatenate([healthy, faulty]))[::-1]
    far, fdr = (np.r_[0, _at_least(rows, threshold)] / (len(rows) or math.nan) for rows in (healthy, faulty))
    return Roc(far, fdr, np.r_[np.inf, threshold])


def roc_auc(labels: ArrayLike, score: ArrayLike) -> float:
    """AUC: the chance that a faulty row scores above a healthy one, with ties as halves."""
    healthy, faulty = _by_class(labels, score)
    below = np.searchsorted(healthy, faulty, "left").sum() + np.searchsorted(healthy, faulty, "right").sum()
    return _ratio(below, 2 * len(healthy) * len(faulty))


def average_precision(labels: ArrayLike, score: ArrayLike) -> float:
    """AUC-PR without interpolation: the mean precision at the thresholds that the faulty rows set."""
    healthy, faulty = _by_class(labels, score)
    right, wrong = _at_least(faulty, faulty), _at_least(healthy, faulty)
    return _ratio(np.sum(right / (right + wrong)), len(faulty))


def _checked(labels: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    labels, score = np.asarray(labels), np.asarray(score)
    if labels.dtype.kind not in "biuf" or score.dtype.kind not in "biuf":
        raise ValueError(
            f"expected numbers or booleans as labels and score, got {labels.dtype} and {score.dtype}"
        )
    if labels.ndim != 1 or labels.shape != score.shape:
        raise ValueError(
            f"expected one label and one score a row, got shapes {labels.shape} and {score.shape}"
        )
    if not (labels >= 0).all():
        raise ValueError(
            f"expected labels of 0 (healthy) or above (faulty), got {labels.min()}: "
            "to leave a row out, set its score to NaN"
        )
    return labels != 0, score


def _alarms(labels: ArrayLike, score: ArrayLike, limit: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rows are faulty, which alarm and which were judged."""
    faulty, score = _checked(labels, score)
    if math.isnan(limit):
        raise ValueError("expected a number as the limit, got NaN")
    return faulty, score if score.dtype == bool else score > np.float64(limit), ~np.isnan(score)


def _by_class(labels: ArrayLike, score: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The judged scores of the healthy rows and of the faulty ones, each in rising order."""
    faulty, score = _checked(labels, score)
    valid = ~np.isnan(score)
    return np.sort(score[valid & ~faulty]), np.sort(score[valid & faulty])


def _at_least(ordered: np.ndarray, threshold: np.ndarray) -> np.ndarray:
    return len(ordered) - np.searchsorted(ordered, threshold)


def _next(mask: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The first row of `mask` at or after each of `rows`, or its length where there is none."""
    found = np.r_[np.flatnonzero(mask), len(mask)]
    return found[np.searchsorted(found, rows)]


def _share(mask: np.ndarray, among: np.ndarray) -> float:
    return _ratio(np.count_nonzero(mask & among), np.count_nonzero(among))


def _ratio(part: float | np.number, whole: int | np.integer) -> float:
    return float(part / whole) if whole else math.nan
