"""False effects, power, the saving from history, and speed, of `tutorlens experiment`.

python -m benchmarks.experiment classes power speed
python -m benchmarks.experiment real --cloze FILE --flashcards FILE
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

import tutorlens
from tutorlens import experiment
from tutorlens.experiment.analysing import judged
from tutorlens.experiment.history import with_history
from tutorlens.experiment.outcomes import (
    OUTCOMES,
    TESTED,
    learner_outcomes,
    marked_rows,
    since_first,
)
from tutorlens.experiment.trial import Trial
from tutorlens.experiment.units import Units
from tutorlens.progress import silent

_SKILL = 0.6  # its standard deviation, in probits


def simulated(
    seed,
    learners=200,
    *,
    effects=(0.0, 0.0),
    classes=0,
    class_share=0.2,
    history=0,
    practice=4,
    test=12,
    dropout=0.0,
    arms=("control", "treatment"),
):
    """A log in which each arm's true share of the test right is 0.5 plus its effect.

    Arms are dealt in turn to learners, or to `classes` of unequal size, which then hold
    `class_share` of the variance in skill. A learner arrives every hour.
    """
    rng = np.random.default_rng(seed)
    skill, unit = rng.normal(0, _SKILL, learners), np.arange(learners)
    if classes:
        sizes = rng.uniform(1, 4, classes)
        unit = np.searchsorted(sizes.cumsum() / sizes.sum(), (unit + 0.5) / learners)
        shared = rng.normal(0, _SKILL, classes)[unit]
        skill = skill * (1 - class_share) ** 0.5 + shared * class_share**0.5
    arm, length = unit % len(arms), history + practice + test
    step = np.tile(np.arange(length), learners)
    learner, tested = np.repeat(np.arange(learners), length), step >= history + practice
    lift = ndtri(0.5 + np.array(effects)) * (1 + _SKILL**2) ** 0.5
    chance = ndtr(skill[learner] + tested * lift[arm[learner]])
    frame = pl.DataFrame(
        {
            "learner": learner,
            "item": np.where(tested, 1000 + step, step % 40),
            "correct": rng.random(len(step)) < chance,
            "role": np.where(tested, "test", "practice"),
            "arm": pl.Series(arms).gather(arm[learner]).set(pl.Series(step < history), None),
            "time": 1.7e9 + 3600 * learner + 10.0 * step,
            "response_time": np.full(len(step), 4.0),
            **({"room": unit[learner]} if classes else {}),
        }
    )
    return frame.filter(~(tested & (rng.random(learners) < dropout)[learner]))


def _tally(name, effects):
    excluded = np.mean([one.low > 0 or one.high < 0 for one in effects])
    called = np.mean([one.verdict in ("higher", "lower") for one in effects])
    print(f"{name}: {excluded:.1%} of {len(effects)} intervals leave out 0; verdicts {called:.1%}")


def classes(options):
    results = []
    for seed in range(options.runs):
        count = 12 + seed % 29
        log = simulated(seed, 22 * count, classes=count, practice=1, test=8)
        results.append(experiment.analyse(log))
    _tally("12 to 40 classes", [one.effects[0] for one in results])
    _tally("  12 to 20", [one.effects[0] for at, one in enumerate(results) if at % 29 < 9])
    print(f"  unit found in {np.mean([one.unit == 'room' for one in results]):.1%}")


def power(options):
    """Each run plans from a pilot of its own, so the pilot's error counts."""
    for name, pilot, design in (
        ("by learner, a fifth drop out", {"learners": 300}, {"dropout": 0.2}),
        ("by class", {"learners": 800, "classes": 40}, {}),
    ):
        effects = []
        for seed in range(options.runs):
            sized = experiment.plan(
                simulated(10_000 + seed, practice=0, **pilot, **design)
                if "classes" in pilot
                else _without_history(simulated(10_000 + seed, practice=1, **pilot, **design)),
                effect=0.1,
            )
            count = 2 * sized.units_per_arm * ("classes" in pilot)
            log = simulated(
                20_000 + seed,
                2 * sized.learners_per_arm,
                effects=(0, 0.1),
                classes=count,
                practice=1,
                **design,
            )
            effects.append(experiment.analyse(log).effects[0])
        _tally(f"Power, 80% asked, {name}", effects)


def _without_history(log):
    """Study rows keep the dropouts in the log, and give a plan no model to fit."""
    return log.with_columns(pl.col("role").replace("practice", "study"))


def real(options):
    """Random splits, of all rows and then of the test alone, with practice as the history."""
    for name, log in (
        ("Cloze", tutorlens.read_log(options.cloze, test={"phase": "Posttest"})),
        ("Flashcards", tutorlens.read_log(options.flashcards)),
    ):
        for how, after in (("plain", pl.lit(True)), ("with history", since_first(TESTED))):
            rows = marked_rows(log).with_columns(after=after)
            learners = with_history(learner_outcomes(rows), log, rows, seed=0, progress=silent)
            trial, test, effects = Trial(learners, ("a", "b"), Units()), OUTCOMES["test"], []
            for seed in range(options.runs):
                arms = [
                    experiment.assign(one, f"{seed}", ("a", "b")) for one in learners["learner"]
                ]
                split = replace(trial, learners=learners.with_columns(arm=pl.Series(arms)))
                effects.append(judged(split, rows, [test], test)[0][0])
            _tally(f"{name}, {how}", effects)
            widths = [(e.high - e.low) / (e.unadjusted_high - e.unadjusted_low) for e in effects]
            print(f"  {1 - np.mean(np.square(widths)):.0%} fewer learners for the same interval")


def speed(options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "log.csv"
        simulated(0, 10_000, history=50, practice=30, test=20).write_csv(path)
        experiment.analyse(simulated(0, history=10))  # compiles
        for job in (tutorlens.check, tutorlens.model.fit, experiment.analyse):
            began = time.process_time()
            job(path)
            print(f"{job.__name__}: {time.process_time() - began:.1f} CPU seconds a million rows")


if __name__ == "__main__":
    parts = {one.__name__: one for one in (classes, power, real, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--cloze", type=Path)
    parser.add_argument("--flashcards", type=Path)
    given = parser.parse_args()
    for part in given.parts:
        parts[part](given)
