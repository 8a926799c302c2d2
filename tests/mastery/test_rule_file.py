import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from tutorlens import InputError, mastery

STORED = Path(__file__).parent / "stored"


def test_a_saved_rule_reloads_to_the_same_decisions(rule, log, tmp_path):
    rule.save(tmp_path / "rule.json")
    reloaded = mastery.load_rule(tmp_path / "rule.json")
    assert mastery.apply(reloaded, log).decisions.equals(mastery.apply(rule, log).decisions)
    assert reloaded.step(rule.start("sums"), "1", True) == rule.step(rule.start("sums"), "1", True)


@pytest.mark.parametrize("path", sorted(STORED.glob("*.json")), ids=lambda path: path.name)
def test_files_of_every_format_open_without_fitting_libraries(path):
    program = (
        "import sys, tutorlens; rule = tutorlens.mastery.load_rule(sys.argv[1]);"
        "print(rule.step(rule.start(), 'a', True, 4).questions, *sys.modules)"
    )
    questions, *modules = subprocess.check_output([sys.executable, "-c", program, path]).split()
    assert questions == b"1"
    assert not {b"numpy", b"scipy", b"polars", b"numba", b"lightgbm"} & set(modules)


def test_format_1_keeps_its_meaning():
    """Worked out from the formulas in docs/mastery-rules.md."""
    rule = mastery.load_rule(STORED / "default-format-1.json")
    # Item a: P = 0.5. At its typical time the credit is 1/3.
    accuracy, speed = 2 * 0.5, 1 / 3 - 0.5 * 0.36
    first = rule.step(rule.start(), "a", True, 10)
    assert first.probability == pytest.approx(sigmoid(-0.5 + accuracy + 2 * speed))
    # Item a again, with four options, wrong.
    knows = sigmoid(2 * 0.5)
    expected = 0.25 + 0.75 * knows
    accuracy, speed = 0.9 * accuracy - 2 * knows, 0.9 * speed - expected * 0.36
    second = rule.step(first, "a", False, 3, options=4)
    assert second.probability == pytest.approx(sigmoid(0.8 * accuracy + speed))
    assert (first.decision, second.decision) == ("continue", "not_yet")
    # A state that a tutor stored must carry on after an upgrade, too.
    stored = first.to_dict() | {"evidence": [1466911859, 0, 1, 1 / 3 - 0.18, 3904355907]}
    assert rule.step(rule.read_state(stored), "a", False, options=4).decision == "not_yet"


def test_format_2_and_its_states_keep_their_meaning():
    """Worked out from the formulas in docs/mastery-rules.md."""
    rule = mastery.load_rule(STORED / "default-format-2.json")
    # Item a: P = 0.5. At its typical time the credit is 1/3.
    first, speed = 2 * 0.5, 1 / 3 - 0.5 * 0.36
    state = rule.read_state((STORED / "default-format-2.state").read_text())
    assert state == rule.step(rule.start(), "a", True, 10, time=1000)
    assert state.probability == pytest.approx(sigmoid(-0.5 + first + 2 * speed))
    # Two hours later, item b of the same concept, wrong: P = 0.4 + 0.6 * 0.5, and w = 1 / 1.5.
    second, speed, rust = -0.5 / 1.5, 0.97 * speed - 0.5 * 0.7 * 0.36, -0.85 * math.log(3)
    accuracy = 0.5 * first + 0.3 * 0.9 * 0.7 * first + 0.2 * 0.7 * 0.3 * first + second
    state = rule.step(state, "b", False, 3, time=8200)
    assert state.probability == pytest.approx(sigmoid(-0.2 + accuracy + speed + 0.4 * rust))
    ends = [rule.step_through(state, [(one, right, 6, None) for one in "caba"]) for right in (1, 0)]
    assert [(one.decision, one.questions) for one in ends] == [("mastered", 3), ("not_yet", 4)]


@pytest.mark.parametrize(
    ("before", "after", "named"),
    [
        ("[0, 2, 0,", "[0, -2, 0,", "items.a.1"),
        ("[-0.5, 1, 0, 0, 2, 0,", "[-0.5, 1, 0, 0,", "questions.0"),
        ('"time_spread": 0.5', '"time_spread": 0', "time_spread"),
        ('"fallback"', '"fall"', "fallback"),
    ],
)
def test_a_damaged_file_of_format_2_is_refused_by_name(tmp_path, before, after, named):
    text = (STORED / "default-format-2.json").read_text()
    (tmp_path / "broken.json").write_text(text.replace(before, after))
    with pytest.raises(InputError, match=named):
        mastery.load_rule(tmp_path / "broken.json")


def test_a_format_1_rule_applies_as_it_steps(log):
    rule = mastery.load_rule(STORED / "default-format-1.json")
    result = mastery.apply(rule, log)
    assert result.unused["topic not in the rule"] == log.filter(topic="words").height
    runs = log.filter(topic="sums").partition_by("learner", as_dict=True)
    for learner, _, *decided in result.decisions.head(30).iter_rows():
        answers = runs[learner,].select("item", "correct", "response_time", "options")
        state = rule.step_through(rule.start(), answers.iter_rows())
        assert decided == [state.decision, state.questions, pytest.approx(state.probability)]


def sigmoid(log_odds):
    return 1 / (1 + math.exp(-log_odds))


def changed(path, value):
    document = json.loads((STORED / "default-format-1.json").read_text())
    *parents, key = path
    part = document
    for parent in parents:
        part = part[parent]
    part[key] = value
    return json.dumps(document)


@pytest.mark.parametrize(
    ("content", "named"),
    [
        ("", "not a whole JSON"),
        (changed(["kind"], "default")[:-40], "not a whole JSON"),
        ("[" * 100_000, "not a whole JSON"),
        ("[1]", "format_version"),
        (changed(["format_version"], 3), "format_version 3.*Upgrade"),
        (changed(["kind"], ["os"]), "kind"),
        (changed(["topics"], {}), "topics"),
        (changed(["standard", "accuracy"], 0.8), "standard"),
        (changed(["topics", "sums", "memory"], float("nan")), "topics.sums.memory"),
        (changed(["topics", "sums", "items", "a", "discrimination"], -1), "a.discrimination"),
        (changed(["topics", "sums", "questions", 1, "hold_below"], 9), "question 2"),
        (changed(["topics", "sums", "questions", -1, "pass_at"], None), "pass_at"),
        (changed(["topics", "sums", "memroy"], 1), "memroy"),
    ],
    ids=lambda value: value[:20],
)
def test_a_damaged_file_is_refused_by_name(tmp_path, content, named):
    (tmp_path / "broken.json").write_text(content)
    with pytest.raises(InputError, match=f"broken.json.*{named}"):
        mastery.load_rule(tmp_path / "broken.json")


@pytest.mark.parametrize(
    ("kind", "fit"), [("default", "d8bdb827f8d071b2"), ("paper", "23c71bf568d514c5")]
)
def test_a_file_gives_its_states_the_same_digest_in_every_release(kind, fit):
    assert mastery.load_rule(STORED / f"{kind}-format-1.json").start().fit == fit
