"""Lets a user's function choose along histories that never happened."""

from collections.abc import Callable

import numpy as np
import polars as pl

from tutorlens.errors import InputError
from tutorlens.simulation import state, tutors
from tutorlens.simulation.branches import Branches, Follower
from tutorlens.simulation.choices import listed_policy, read_choices
from tutorlens.simulation.practice import Topic
from tutorlens.simulation.replay import Listed
from tutorlens.simulation.state import Records
from tutorlens.simulation.tables import Tables

Chooser = Callable[[pl.DataFrame, Records], pl.DataFrame]
"""Gets a log and the rows of it to choose for. Gives `row, item, probability` for those rows."""


def _blank_questions(topic: Topic, branches: Branches, active: Records) -> Records:
    """The rows to choose for. Their item, format and outcome are fillers."""
    learners, blanks = branches.learners[active], np.zeros((len(active), 1), state.ANSWER)
    world = topic.world.view(np.recarray)[0]
    blanks["time"][:, 0], blanks["learner_rating"][:, 0] = learners["clock"], learners["rating"]
    blanks["probe"][:, 0] = [tutors.is_probe(world, one) for one in learners.view(np.recarray)]
    blanks["milliseconds"], blanks["propensity"] = 5000, 1.0
    return blanks


def follower(
    name: str,
    choose: Chooser,
    frame: pl.DataFrame,
    tables: Tables,
    topics: tuple[Topic, ...],
    place: int,
    log_rows: Records,
) -> Follower:
    """`choose` as a policy for the topic at `place`, whose answers are at `log_rows` of `frame`."""
    topic, logged = topics[place], frame.with_row_index("row")

    def follow(branches: Branches, active: Records, since: Records) -> Listed:
        rows = branches.rows[active]
        learners = frame["learner"].gather(log_rows[rows])
        starts = pl.DataFrame({"branch": active, "learner": learners, "start": log_rows[rows]})
        before = starts.join(logged, on="learner").filter(pl.col("row") < pl.col("start"))
        answers = np.hstack([since[active], _blank_questions(topic, branches, active)])
        answers["learner"] = topic.answers["learner"][rows, None]
        after = tables.of(topic, answers.ravel())
        after = after.with_columns(branch=active.repeat(answers.shape[1]))
        history = pl.concat([before.select(after.columns), after]).sort("branch", "time")
        asked = history["branch"].is_last_distinct().arg_true().to_numpy().astype(np.int64)
        history = history.with_columns(
            origin=pl.col("learner"), learner=pl.format("{}+{}", "learner", "branch")
        )
        chosen = choose(history.drop("branch"), asked).with_columns(policy=pl.lit(name))
        choices = read_choices(chosen, topics, history.height)
        if not np.array_equal(choices["row"].unique().sort(), asked):
            raise InputError(f"Policy {name!r} chose for other rows than it was given. Use those.")
        if (choices["topic"] != place).any():
            raise InputError(f"Policy {name!r} chose an item outside {topic.name}. Stay within it.")
        listed = listed_policy(choices, place, asked, np.ones(len(asked), bool))
        listed.questions["row"] = active[listed.questions["row"]]
        return listed

    return follow
