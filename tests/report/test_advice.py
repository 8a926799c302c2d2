import re
from dataclasses import replace
from itertools import product

import tutorlens
from tutorlens.report.audit.advice import advise

VERDICTS = ("higher", "lower", "same", "unknown")


def with_verdicts(result, verdicts, otherwise="unknown"):
    """The result with `uniform` given these verdicts by reward."""

    def judged(finding):
        own = verdicts if finding["policy"] == "uniform" else {}
        return {**finding, "verdict": own.get(finding["reward"], otherwise)}

    return replace(result, findings=tuple(judged(one) for one in result.findings), sweep=())


def test_only_a_fair_measure_of_learning_recommends_a_policy(result):
    for correct, returning, gain, probe in product(VERDICTS, repeat=4):
        verdicts = {
            "correct": correct,
            "next_correct": returning,
            "gain": gain,
            "next_probe": probe,
        }
        teaches = "higher" in (gain, probe) and "lower" not in (gain, probe)
        advice = advise(with_verdicts(result, verdicts))
        assert advice.recommended == ("uniform" if teaches else None), verdicts
        assert ("Avoid" in " ".join(advice.do)) == ("lower" in (gain, probe)), verdicts


def test_a_target_from_the_sweep_is_recommended_with_its_size_delay_and_range():
    log = tutorlens.simulate(tutor="softmax", learners="hard-teaches-more", items=20).log
    result = tutorlens.audit(log, rewards=["correct", "gain"])
    advice = advise(replace(with_verdicts(result, {}), sweep=result.sweep))
    assert advice.recommended == "target:0.5"
    assert re.search(
        r"\d+% more a question than today \(\d+% to \d+%\).* 1 day later", advice.do[1]
    )
    assert "teachers picking questions. If so, the true" in " ".join(advice.sure)
    assert "teachers picking" in " ".join(repr(result).split())


def test_a_recommendation_names_its_price(result):
    advice = advise(with_verdicts(result, {"gain": "higher", "continued": "lower"}))
    assert "would also lower the chance of carrying on" in " ".join(advice.do)


def test_higher_accuracy_alone_is_no_reason(result):
    assert "no reason to switch" in advise(with_verdicts(result, {"correct": "higher"})).do[-1]


def test_the_papers_method_warns_and_recommends_nothing(result):
    paper = replace(result, settings={**result.settings, "method": "paper"})
    advice = advise(with_verdicts(paper, {}, otherwise="higher"))
    assert advice.recommended is None
    assert "cannot see a tutor that reacts" in " ".join(advice.do)


def test_a_possible_misreading_is_on_the_first_screen(result):
    note = "Rows were read as practice: add --test phase=Post"
    assert advise(replace(result, reading_notes=(note, "3 rows lack a time."))).do[0].endswith(note)
