import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import tutorlens
from tutorlens.cli import app
from tutorlens.reviewing.actions import Commands, actions_of

COMMANDS = Commands("LOG", {}, 0)


@pytest.fixture(scope="module")
def reviewed(tmp_path_factory):
    """A small tutor's review, in a folder that already has a policy.json of the user's."""
    folder = tmp_path_factory.mktemp("review")
    frame = tutorlens.simulate(tutor="random", rows=6000, items=10, difficulty=1).frame
    frame.write_csv(folder / "answers.csv")
    (folder / "my report").mkdir()
    (folder / "my report" / "policy.json").write_text("mine")
    return tutorlens.review(folder / "answers.csv", folder / "my report")


def exam(learners=300, items=20):
    """In one order, with no clock. Its fourth item has the wrong key."""
    rng = np.random.default_rng(0)
    odds = rng.normal(1, 1.5, (learners, 1)) + rng.normal(0, 0.5, items)
    right = rng.logistic(size=odds.shape) < odds
    right[:, 3] = ~right[:, 3]
    names = [f"q{at}" if at != 3 else "<b>q3" for at in range(items)]
    return pl.DataFrame(
        {
            "learner": np.repeat(np.arange(learners), items),
            "item": names * learners,
            "correct": right.ravel(),
        }
    )


def with_verdicts(result, verdict):
    findings = tuple(replace(one, verdict=verdict) for one in result.findings)
    return replace(result, findings=findings, **({"sweep": ()} if hasattr(result, "sweep") else {}))


def test_the_index_links_to_every_file_and_spares_the_users_own(reviewed):
    index = reviewed.files["index"]
    page = index.read_text("utf-8")
    linked = set(re.findall(r'<a href="([^#"]+\.(?:html|json))"', page))
    assert {path.name for path in reviewed.files.values()} - {"index.html"} <= linked
    assert all((index.parent / name).is_file() for name in linked)
    assert (index.parent / "policy.json").read_text() == "mine"
    assert reviewed.files["policy"].name == "policy-2.json"
    assert tutorlens.load_policy(reviewed.files["policy"]) == reviewed.parts.recommend.policy
    assert tutorlens.mastery.load_rule(reviewed.files["rule"]).start().decision == "continue"
    assert str(index.parent) not in page


@pytest.mark.parametrize("verdict", ["unknown", "same", "lower"])
def test_only_a_higher_verdict_recommends_a_way_of_choosing(reviewed, verdict):
    parts = reviewed.parts

    def backed(audit, recommend):
        found = replace(
            parts,
            audit=with_verdicts(parts.audit, audit),
            recommend=with_verdicts(parts.recommend, recommend),
        )
        return {one.part for one in actions_of(found, COMMANDS)} & {"audit", "recommend"}

    assert backed(verdict, verdict) == set()
    assert backed("higher", verdict) == {"audit"}
    assert backed("higher", "higher") == {"recommend"}


@pytest.mark.parametrize(
    ("verdict", "met", "advised"),
    [
        ("switch", True, True),
        ("trade", True, True),
        ("trade", False, False),
        ("keep", True, False),
        ("withheld", True, False),
    ],
)
def test_a_rule_is_an_action_only_where_compare_advises_it(reviewed, verdict, met, advised):
    compared = reviewed.parts.mastery
    switch = {**compared.switch, "verdict": verdict, "new": {**compared.switch["new"], "met": met}}
    parts = replace(reviewed.parts, mastery=replace(compared, switch=switch))
    said = [one.verdict for one in actions_of(parts, COMMANDS) if one.part == "mastery"]
    assert said == [verdict] * advised


def test_an_actions_command_runs_as_printed(reviewed):
    parts = replace(reviewed.parts, recommend=with_verdicts(reviewed.parts.recommend, "higher"))
    log = shlex.quote(str(reviewed.files["index"].parent.parent / "answers.csv"))
    command = actions_of(parts, Commands(log, reviewed.files, 0))[0].command
    outcome = CliRunner().invoke(app, [*shlex.split(command)[1:], "--json"], catch_exceptions=False)
    assert json.loads(outcome.stdout)["arms"] == ["control", "policy"]


def test_an_exam_gets_its_wrong_key_first_and_a_line_for_what_it_cannot_tell(tmp_path):
    result = tutorlens.review(exam(), tmp_path)
    assert result.actions[0].verdict == "miskeyed" and "<b>q3" in result.actions[0].effect
    gaps = {one.part: one for one in result.unsupported}
    assert "fixed" in gaps["audit"].reason and "time" in gaps["recommend"].remedy
    assert "arm" in gaps["experiment"].remedy
    assert "policy" not in result.files
    assert "<b>q3" not in result.files["index"].read_text("utf-8")
    assert len(repr(result).splitlines()) <= 40


def test_a_trial_with_a_clear_winner_comes_first():
    rng, frame = np.random.default_rng(1), exam(200, 10)
    arm = pl.when(pl.col("learner") % 2 == 0).then(pl.lit("control")).otherwise(pl.lit("new"))
    chance = 0.4 + 0.3 * (frame["learner"].to_numpy() % 2)
    test = frame.with_columns(role=pl.lit("test"), correct=rng.random(len(chance)) < chance)
    log = pl.concat([frame.with_columns(role=pl.lit("practice")), test]).with_columns(arm=arm)
    first = tutorlens.review(log).actions[0]
    assert (first.part, first.verdict, first.action) == ("experiment", "ship", "Ship new")


def test_a_log_too_small_for_anything_still_gets_its_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exam(learners=4).write_csv("tiny.csv")
    words = ["review", "tiny.csv", "-o", "out", "--json"]
    document = json.loads(CliRunner().invoke(app, words, catch_exceptions=False).stdout)
    assert document["actions"] == []
    assert {one["part"] for one in document["unsupported"]} >= {"audit", "mastery", "content"}
    assert Path(document["files"]["index"]).is_file()


@pytest.mark.parametrize("option", [{"accuracy": 80}, {"delay": "soon"}, {"delay": -1}])
def test_a_bad_option_is_an_error_and_no_gap(option):
    with pytest.raises(tutorlens.InputError, match=next(iter(option))):
        tutorlens.review(exam(4), **option)
