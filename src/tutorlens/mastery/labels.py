"""Who is compared, what the rules may see of them, and what they went on to do."""

from dataclasses import dataclass

import numpy as np

from tutorlens.errors import InputError
from tutorlens.log.answer_log import AnswerLog
from tutorlens.mastery.baselines import scores
from tutorlens.mastery.runs import (
    by_run,
    each_topic,
    joined,
    lengths_of,
    sampled_runs,
    seconds_of,
    some_runs,
)
from tutorlens.model import equations as eq
from tutorlens.model.sequences import Floats, Places, Sequences

USUAL_HORIZON = 30
SOURCES = {"test": "test rows", "probes": "later probes", "later": "later answers"}
_FEWEST_TEST_ROWS, _FEWEST_LEARNERS, _MOST_TOPICS, _MOST_RUNS = 3, 20, 12, 6000


@dataclass(frozen=True, eq=False)
class Labelled:
    seen: Sequences  # each compared run, as far as the horizon
    label: Floats  # (runs,)
    overall: Floats  # (runs,) the mean of all practice answers
    horizon: int
    source: str
    warnings: tuple[str, ...]


def label_runs(
    log: AnswerLog,
    sequences: Sequences,
    *,
    time_limit: float | None,
    horizon: int | None,
    source: str | None,
    seed: int,
) -> Labelled:
    runs, tests = by_run(sequences), sequences.answered & ~sequences.practice
    if source is not None and source not in SOURCES:
        raise InputError(f"--labels is {source!r}. Give test, probes or later.")
    if source == "test" and not tests.any():
        raise InputError("--labels test needs test rows. Mark them with --test COLUMN=VALUE.")
    if source == "probes" and not log.has("probe"):
        raise InputError("--labels probes needs a probe column. Name it: --column probe=NAME.")
    learners = log.codes("learner")

    def key(rows: Sequences) -> Places:
        """A number for each row's run, which rises as runs do."""
        return rows.paths[rows.item, eq.TOPIC].astype(np.int64) << 32 | learners[rows.place]

    def means(of: Sequences, judged: Sequences, fewest: int = 1) -> Floats:
        keys, own = key(of)[of.starts[:-1]], key(judged)
        run, known = np.searchsorted(keys, own), np.isin(own, keys)
        if not known.any():
            return np.full(len(keys), np.nan)
        worth = scores(judged.correct, seconds_of(judged), time_limit)
        totals, counts = (np.bincount(run[known], one, len(keys)) for one in (worth[known], None))
        return np.where(counts >= fewest, totals / np.maximum(counts, 1), np.nan)

    def judges(source: str) -> tuple[Sequences, int]:
        if source == "test":
            return sequences.take(tests), _FEWEST_TEST_ROWS
        later = runs.answered & (runs.position >= seen)
        if source == "probes":
            return runs.take(later & runs.probe), _FEWEST_TEST_ROWS
        return runs.take(later), max(seen // 3, 3)

    on_tests = source == "test" or (source is None and tests.any())
    usual = np.quantile(lengths_of(runs), 0.6) * (1 if on_tests else 0.75)
    seen = horizon or int(np.clip(usual, 3, USUAL_HORIZON))
    if source is None:
        # A tutor that steers accuracy makes everyone's later answers alike, but not their probes.
        probed = np.isfinite(means(runs, *judges("probes"))).sum() >= 5 * _FEWEST_LEARNERS
        source = "test" if on_tests else "probes" if probed else "later"
    judged = judges(source)
    labelled = np.isfinite(means(runs, *judged))
    usable = dict(each_topic(some_runs(runs, labelled)))
    sizes = {name: len(own.starts) - 1 for name, own in usable.items()}
    large = [
        name
        for name in sorted(sizes, key=lambda one: -sizes[one])
        if sizes[name] >= _FEWEST_LEARNERS
    ]
    needed = f"{SOURCES[source]} to be judged by" + f" after their first {seen}" * (not on_tests)
    if not large:
        raise InputError(
            f"At most {max(sizes.values(), default=0)} learner(s) in a topic have enough {needed}, "
            f"and a comparison needs {_FEWEST_LEARNERS}. Mark test rows with --test COLUMN=VALUE, "
            "lower --max-questions, or use `tutorlens mastery fit`, which needs none."
        )
    hashes, large = log.learner_hashes(seed)[learners], sorted(large[:_MOST_TOPICS])
    compared = joined([sampled_runs(usable[name], hashes, _MOST_RUNS) for name in large])

    warnings, topics = [], len(runs.catalogue.topics)
    if not labelled.all():
        warnings.append(
            f"{(~labelled).sum():,} of {len(labelled):,} runs are left out: they have too few "
            f"{needed}."
        )
    if len(large) < topics:
        warnings.append(
            f"{len(large)} of {topics} topics are compared: the largest, up to {_MOST_TOPICS}, "
            f"that have {_FEWEST_LEARNERS} learners to judge. Pick with --topic."
        )
    if source == "later" and runs.probe.any():
        warnings.append(
            "If the tutor steers accuracy towards a target, later answers are a poor label, and "
            "its probes would be a better one."
        )
    return Labelled(
        compared.take(compared.position < seen),
        means(compared, *judged),
        means(compared, compared.take(compared.answered)),
        seen,
        source,
        tuple(warnings),
    )
