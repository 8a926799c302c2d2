"""Who is compared, what the rules may see of them, and what they went on to do."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.cut_logs import find_cut
from tutorlens.mastery.runs import Runs
from tutorlens.mastery.sampling import sample_runs
from tutorlens.mastery.sheet import Floats, Ints, Sheet

USUAL_HORIZON = 30
SOURCES = {"test": "test rows", "probes": "later probes", "later": "later answers"}
_FEWEST_TEST_ROWS, _FEWEST_LEARNERS, _MOST_TOPICS = 3, 20, 12


@dataclass(frozen=True, eq=False)
class Labelled:
    topics: dict[str, Ints]
    """Each topic's runs, in the order of their learners' hashes."""
    label: Floats  # (runs,) NaN where there is none
    overall: Floats  # (runs,) the mean of all practice answers, which is the scale of `fit`
    horizon: int
    source: str
    warnings: tuple[str, ...]


def scores(correct: Floats, seconds: Floats, time_limit: float | None) -> Floats:
    """What each answer is worth. One without a time is taken to be as quick as is usual."""
    if time_limit is None:
        return correct.astype(float)
    if np.isnan(seconds).all():
        raise InputError("These rows have no response times, so no score. Use --accuracy.")
    worth = (1 - seconds / time_limit).clip(0)
    return correct * np.where(np.isnan(worth), np.nanmean(worth), worth)


def label_runs(
    log: AnswerLog,
    runs: Runs,
    *,
    time_limit: float | None,
    horizon: int | None,
    source: str | None,
    seed: int,
) -> Labelled:
    has_tests = bool((log.answers["role"] == "test").any())
    source = source or ("test" if has_tests else "later")
    if source not in SOURCES:
        raise InputError(f"--labels is {source!r}. Give test, probes or later.")
    if source == "test" and not has_tests:
        raise InputError("--labels test needs test rows. Mark them with --test COLUMN=VALUE.")
    if source == "probes" and not log.has("probe"):
        raise InputError("--labels probes needs a probe column. Name it: --column probe=NAME.")
    horizon = horizon or _horizon(runs.lengths, source)
    label = _labels(log, runs, source, horizon, time_limit)

    hashes, topics, warnings = log.learner_hashes(seed), {}, []
    by_topic = runs.by_topic()
    usable = {name: members[~np.isnan(label[members])] for name, members in by_topic.items()}
    large = [name for name, members in usable.items() if len(members) >= _FEWEST_LEARNERS]
    for name in sorted(sorted(large, key=lambda name: -len(usable[name]))[:_MOST_TOPICS]):
        topics[name] = sample_runs(runs, usable[name], hashes, horizon)
    needed = f"{SOURCES[source]} to be judged by" + (
        "" if source == "test" else f" after their first {horizon}"
    )
    if not topics:
        raise InputError(
            f"At most {max(map(len, usable.values()))} learner(s) in a topic have enough {needed}, "
            f"and a comparison needs {_FEWEST_LEARNERS}. Mark test rows with --test COLUMN=VALUE, "
            "lower --max-questions, or log more learners."
        )

    if unlabelled := int(np.isnan(label).sum()):
        warnings.append(
            f"{unlabelled:,} of {len(label):,} runs are left out: they have too few {needed}."
        )
    if len(topics) < len(by_topic):
        warnings.append(
            f"{len(topics)} of {len(by_topic)} topics are compared: the largest, up to "
            f"{_MOST_TOPICS}, that have {_FEWEST_LEARNERS} learners to judge. Pick with --topic."
        )
    looked_at = (sample_runs(runs, by_topic[name], hashes, horizon) for name in topics)
    if any(find_cut(Sheet.of(runs, sample, 2 * horizon), 2 * horizon) for sample in looked_at):
        warnings.append(
            "A mastery rule cut these runs short, so the learners and answers that remain are not "
            "typical, and every figure here is biased. Let 200 learners, chosen at random, give "
            f"{USUAL_HORIZON + 10} answers whatever they answer, and compare on those."
        )
    if source == "later" and log.has("probe") and log.answers["probe"].any():
        warnings.append(
            "If the tutor steers accuracy towards a target, later answers are a poor label. "
            "The log has probes: try --labels probes."
        )
    return Labelled(topics, label, _means(runs, time_limit), horizon, source, tuple(warnings))


def _horizon(lengths: Ints, source: str) -> int:
    """The usual 30 answers, or fewer where most runs could not then be judged."""
    usual = np.quantile(lengths, 0.6)
    return int(np.clip(usual if source == "test" else usual * 0.75, 3, USUAL_HORIZON))


def _means(runs: Runs, time_limit: float | None) -> Floats:
    worth = scores(runs.correct, runs.seconds, time_limit)
    return np.add.reduceat(worth, runs.starts[:-1]) / runs.lengths


def _labels(
    log: AnswerLog, runs: Runs, source: str, horizon: int, time_limit: float | None
) -> Floats:
    def key(of: Runs) -> Ints:
        return of.learner.astype(np.int64) * len(log.names("topic")) + of.topic

    fewest = _FEWEST_TEST_ROWS if source != "later" else max(horizon // 3, 3)
    if source == "test":
        judged = Runs.of(log, pl.col("role") == "test")
    else:
        practice = pl.col("role") == "practice"
        later = practice & (practice.cum_sum().over("learner", "topic") > horizon)
        judged = Runs.of(log, later & pl.col("probe") if source == "probes" else later)
    label = np.full(len(runs.topic), np.nan)
    if len(judged.topic):
        means = _means(judged, time_limit)
        _, ours, theirs = np.intersect1d(key(runs), key(judged), return_indices=True)
        label[ours] = np.where(judged.lengths >= fewest, means, np.nan)[theirs]
    return label
