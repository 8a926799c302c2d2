"""Simulated learners taught through a course, and the teachers that `recommend.py` compares.

A teacher is a class of (cohort), with `choose(who, now)` and `see(who, answers)`.
"""

from datetime import UTC, datetime

import numpy as np
import polars as pl

DAY, WEEK, FIRST_SITTING = 86_400.0, 604_800.0, 1.8e9


def teach(simulation, teacher, learners, seed):
    """Two to six sittings of about 200 s, about a day and a half apart. Gives the teacher."""
    cohort, rng = simulation.cohort(learners, seed=seed), np.random.default_rng(seed)
    teacher, sittings = teacher(cohort), rng.integers(2, 7, learners)
    start = FIRST_SITTING + rng.uniform(0, 30 * DAY, learners)
    for sitting in range(6):
        end = np.where(sittings > sitting, start + rng.lognormal(np.log(200), 0.3, learners), 0)
        while len(who := np.flatnonzero((now := np.maximum(cohort.clock, start)) < end)):
            asked = teacher.choose(who, now[who])
            teacher.see(who, cohort.ask(learners=who, time=now[who], **asked))
        start = start + 3600 + rng.lognormal(np.log(1.5 * DAY), 0.8, learners)
    return teacher


class Today:
    """The tutor that wrote the log."""

    def __init__(self, cohort):
        self.cohort = cohort

    def choose(self, who, now):
        return {}

    def see(self, who, answers):
        pass

    def known(self):
        return self.cohort.known(WEEK)

    def log(self):
        return self.cohort.frame


class Live(Today):
    """A saved policy, one learner at a time through `choose` and `step`."""

    def __init__(self, policy, cohort):
        self.cohort, self.policy = cohort, policy
        self.states, self.chosen = [policy.start()] * len(cohort), []

    def choose(self, who, now):
        self.choices = [
            self.policy.choose(self.states[one], time=time, seed=one)
            for one, time in zip(who.tolist(), now.tolist(), strict=True)
        ]
        items, roles, *_ = zip(*self.choices, strict=True)
        return {"items": np.array(items), "study": np.array(roles) == "study"}

    def see(self, who, answers):
        given = (one.tolist() for one in (who, answers.correct, answers.seconds, answers.time))
        for choice, one, correct, seconds, time in zip(self.choices, *given, strict=True):
            state, item, role = self.states[one], choice.item, choice.role
            self.states[one] = self.policy.step(state, item, correct, seconds, time=time, role=role)
            self.chosen.append((time, choice.propensity, choice.probe))

    def log(self):
        """The cohort's rows are in time order too."""
        chosen = pl.DataFrame(self.chosen, ["time", "propensity", "probe"], orient="row")
        return self.cohort.frame.with_columns(chosen.sort("time", maintain_order=True).drop("time"))


class PyFsrs(Today):
    """py-fsrs with its defaults: the most overdue card, or a new one, or else the soonest due."""

    def __init__(self, cohort):
        import fsrs

        self.cohort, self.fsrs, self.scheduler = cohort, fsrs, fsrs.Scheduler()
        self.cards, self.due = {}, np.full((len(cohort), len(cohort.items)), np.nan)

    def choose(self, who, now):
        overdue = now[:, None] - self.due[who]
        self.items = np.where(np.isnan(overdue), -1e-9, overdue).argmax(axis=1)
        return {"items": self.items}

    def see(self, who, answers):
        for one, item, correct, time in zip(
            who, self.items, answers.correct, answers.time, strict=True
        ):
            when = datetime.fromtimestamp(time, UTC)
            card = self.cards.get((one, item)) or self.fsrs.Card(card_id=0, due=when)
            rating = self.fsrs.Rating.Good if correct else self.fsrs.Rating.Again
            card = self.cards[one, item] = self.scheduler.review_card(card, rating, when)[0]
            self.due[one, item] = card.due.timestamp()


class Boxes(Today):
    """A log due time and a priority for each of five boxes, with weights on ease and repetitions.

    The boxes are a miss, one, two and more right since a miss, and never missed.
    """

    START = np.array([3.0, 4.5, 7.0, 10.0, 11.0, 2.0, 1.5, 0.5, -0.5, -1.0, 0.0, 0.0, 0.0])
    SPREAD = np.array([0.8, 1.5, 2.5, 2.0, 2.0, *[1.2] * 5, 0.6, 0.4, 0.6])

    def __init__(self, weights, ease, cohort):
        self.cohort, self.weights, self.ease = cohort, weights, ease
        shape = len(cohort), len(ease)
        self.streak, self.shown = np.zeros((2, *shape), int)
        self.due = np.zeros(shape)
        self.priority = np.tile(weights[10] * ease, (len(cohort), 1))

    def choose(self, who, now):
        early = np.maximum(self.due[who] - now[:, None], 0)
        self.items = (self.priority[who] - (early > 0) * (20 + early * 1e-4)).argmax(axis=1)
        return {"items": self.items}

    def see(self, who, answers):
        at, weights = (who, self.items), self.weights
        self.shown[at] += 1
        self.streak[at] = (self.streak[at] + 1) * answers.correct
        box = np.where(self.streak[at] == self.shown[at], 4, np.minimum(self.streak[at], 3))
        self.due[at] = answers.time + np.exp(weights[box])
        rest = weights[11] * self.ease[self.items] + weights[12] * np.log(self.shown[at])
        self.priority[at] = weights[5 + box] + rest


def tuned_on_the_truth(simulation, rounds=12, candidates=24, learners=80):
    """`Boxes`, by the cross-entropy method on the true learners, with the items' true ease."""
    ease = simulation.cohort(2000, seed=99).chances().mean(axis=0)
    ease, rng = (ease - ease.mean()) / ease.std(), np.random.default_rng(0)
    mean, spread = Boxes.START, Boxes.SPREAD

    def teacher(weights):
        return lambda cohort: Boxes(weights, ease, cohort)

    for done in range(rounds):
        tried = rng.normal(mean, spread, (candidates, len(mean)))
        known = [
            teach(simulation, teacher(one), learners, 100 + done).known().mean() for one in tried
        ]
        best = tried[np.argsort(known)[-candidates // 4 :]]
        mean, spread = best.mean(axis=0), 0.5 * spread + 0.5 * best.std(axis=0)
    return teacher(mean)
