from collections import defaultdict
from collections.abc import Iterator

from tutorlens.mastery.default.fitting import FitResult
from tutorlens.mastery.default.stored import Estimate
from tutorlens.report.blocks import Block, Heading, Table
from tutorlens.report.wording import topic_title

REPORT = "mastery-fit"


def _share(figure: Estimate) -> str:
    return f"{figure.value:.1%} ({100 * figure.low:.0f}-{100 * figure.high:.0f})"


def blocks(result: FitResult) -> Iterator[Block]:
    standard, asked, topics = result.rule.standard, result.rule.asked, result.rule.topics
    topics = {topic_title(result.log, name): topic for name, topic in topics.items()}
    expected = {name: topic.expected for name, topic in topics.items() if topic.expected}
    yield Heading(f"Mastery rule for {standard}")
    yield (
        f"Asked for: pass at most {100 * asked.false_pass:.3g}% of learners below "
        f"{standard.level - standard.margin:.3g}, and hold at most {100 * asked.false_hold:.3g}% "
        f"of those above {standard.level + standard.margin:.3g}, within {asked.max_questions} "
        "questions." + (" The rule stops early only for mastery." if asked.practice else "")
    )
    yield Table(
        [
            "Topic",
            "Learners",
            "Questions",
            "False passes",
            "False holds",
            "Passed",
            "Of them below",
        ],
        [
            [
                name,
                f"{topics[name].learners:,}",
                f"{one.questions.value:.1f} ({one.questions.low:.1f}-{one.questions.high:.1f})",
                _share(one.false_pass),
                _share(one.false_hold),
                f"{one.passed.value:.0%}",
                _share(one.passed_below_margin),
            ]
            for name, one in expected.items()
        ],
    )
    yield (
        "These are the figures to expect of new learners like this log's, with 95% intervals, "
        "checked on held-out learners. The last column is the share of passed learners who are "
        "below the margin. A learner near the margin is misjudged more often than the average, "
        "and another population needs another fit."
    )
    for name, one in expected.items():
        if not one.met:
            yield (
                f"Topic {name!r} does NOT meet the rates asked for. The best rule within "
                f"{len(topics[name].questions)} questions has {one.false_pass.value:.1%} false "
                f"passes and {one.false_hold.value:.1%} false holds, and the file says so. "
                "More questions or a wider --margin would lower them."
            )
    yield from result.refused.values()

    noted = defaultdict(list)
    for name, topic in topics.items():
        for note in topic.notes:
            noted[note].append(name)
    for note, names in noted.items():
        yield note if len(names) == len(topics) else f"{', '.join(names)}: {note}"
    yield from result.notes
