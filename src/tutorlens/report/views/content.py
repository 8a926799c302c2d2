from collections import Counter
from collections.abc import Iterator, Sequence
from textwrap import shorten
from typing import Any

import polars as pl

from tutorlens.items.result import ACTIONS, ContentResult, Flag
from tutorlens.report import plots
from tutorlens.report.blocks import (
    Block,
    Charts,
    Folded,
    Heading,
    Page,
    Plot,
    Section,
    Table,
    long_table,
)
from tutorlens.report.wording import counted, interval_text, joined, log_size, number, topic_title

REPORT = "content"

_MOST_IN_A_TERMINAL, _MOST_NOTES = 9, 2
_MOST_ON_TOP = 15
_OPEN_CHARTS = 6
# Each chart takes 10 KB and some hundredths of a second.
_MOST_ITEM_CHARTS, _MOST_CURVES = 200, 200
_TITLES = {
    "miskeyed": "Strong learners fail it",
    "uninformative": "It tells nothing about the learner",
    "unanswerable": "Almost nobody gets it right",
    "changed": "Its difficulty jumped",
    "slow": "It takes far longer than its peers",
    "trivial": "Everyone gets it right",
    "no_learning": "Practice brings no gain",
    "wheel_spinning": "Many never get there",
    "already_known": "Most arrive knowing it",
}


def blocks(result: ContentResult) -> Iterator[Block]:
    yield Heading(_headline(result))
    yield f"{log_size(result.log)}. {_counts(result)}"
    if shown := _short_list(result.flags, _MOST_IN_A_TERMINAL):
        yield _table(result, shown, brief=True)
        yield f"Start with {_name(result, shown[0])}. {shown[0].action}"
        some = f"These are {len(shown)} of {len(result.flags):,}, with the costliest of each kind. "
        yield some * (len(shown) < len(result.flags)) + (
            "-o DIR or --json gives every flag's evidence, and what to do."
        )
    if result.limits:
        yield " ".join(result.limits)
    yield from result.notes[:_MOST_NOTES]
    if len(result.notes) > _MOST_NOTES:
        yield f"tutorlens check has all {len(result.notes)} notes on how the log was read."


def page(result: ContentResult, log: Any, described: Any) -> Page:
    parts: list[Block] = [_counts(result)]
    if shown := _short_list(result.flags, _MOST_ON_TOP):
        cost = "hours of learners' time" if shown[0].hours else "learners affected"
        parts += [
            f"The most costly first, by {cost}, with some of each kind.",
            _table(result, shown),
        ]
    parts += result.limits
    levels = result.levels.partition_by("topic", "item", as_dict=True)
    drawable = [flag for flag in result.flags if (flag.topic, flag.item) in levels]
    drawn = _short_list(drawable, _MOST_ITEM_CHARTS)
    sections = []
    for kind, title in _TITLES.items():
        if flags := [flag for flag in result.flags if flag.kind == kind]:
            own: list[Block] = [ACTIONS[kind], long_table(_table(result, flags, kinds=False))]
            charts = [
                _by_level(_name(result, flag), levels[flag.topic, flag.item])
                for flag in drawn
                if flag.kind == kind
            ]
            if charts:
                own += ["Level is judged from each learner's other answers; 0 is average."]
                own += _gallery(charts, len(flags))
            sections.append(Section(_label(kind).capitalize(), f"{title} ({len(flags):,})", own))
    return Page(
        _headline(result),
        [*parts, *sections],
        [_learning(result)],
        result.settings,
        result.notes,
    )


def _headline(result: ContentResult) -> str:
    if result.flags:
        return f"Content: {counted(len(result.flags), 'thing')} to look at"
    if result.items["checked"].any():
        return "Content: nothing flagged"
    return "Content: too few answers to check any item"


def _counts(result: ContentResult) -> str:
    kinds = Counter(flag.kind for flag in result.flags)
    found = [f"{kinds[kind]:,} {_label(kind)}" for kind in _TITLES if kinds[kind]]
    checked = f"Checked {counted(int(result.items['checked'].sum()), 'item')}"
    return f"{checked}. Flagged: {joined(found, len(_TITLES))}." if found else f"{checked}."


def _label(kind: str) -> str:
    return kind.replace("_", " ")


def _short_list(flags: Sequence[Flag], most: int) -> list[Flag]:
    """Kinds take turns, so that a hundred trivial items cannot hide a wrong key."""
    seen: Counter[str] = Counter()
    turns = []
    for place, flag in enumerate(flags):
        seen[flag.kind] += 1
        turns.append((seen[flag.kind], place))
    return [flags[place] for place in sorted(place for _, place in sorted(turns)[:most])]


def _name(result: ContentResult, flag: Flag) -> str:
    topic = topic_title(result.log, flag.topic)
    if flag.item is None:
        return f"Topic {topic}"
    return flag.item if result.log["topics"] == 1 else f"{flag.item} in {topic}"


def _table(
    result: ContentResult, flags: Sequence[Flag], *, kinds: bool = True, brief: bool = False
) -> Table:
    timed = any(flag.hours for flag in flags)
    rows = []
    for flag in flags:
        name, sentence = _name(result, flag), flag.sentence
        if brief:
            name = name if len(name) <= 24 else f"{name[:11]}…{name[-12:]}"
            sentence = shorten(sentence.partition("; the commonest")[0], 100, placeholder="…")
        costs = [f"{flag.learners:,}", *[number(flag.hours, ",.1f")] * timed]
        rows.append([name, *[_label(flag.kind)] * kinds, sentence, *costs[-1 if brief else 0 :]])
    costs = ["Learners", *["Hours"] * timed][-1 if brief else 0 :]
    return Table(["Where", *["Flag"] * kinds, "Evidence", *costs], rows, labels=2 + kinds)


def _gallery(charts: Sequence[Plot], total: int) -> list[Block]:
    parts: list[Block] = [Charts(charts[:_OPEN_CHARTS], small=True)]
    if rest := charts[_OPEN_CHARTS:]:
        parts.append(Folded(f"Show {len(rest)} more", [Charts(rest, small=True)]))
    if total > len(charts):
        parts.append(f"{len(charts):,} of {total:,} are drawn. The CSV files have the rest.")
    return parts


def _share_axis() -> plots.Spec:
    return plots.axis("y", "Right", "%", scale={"domain": [0, 1]})


def _by_level(name: str, points: pl.DataFrame) -> Plot:
    rows = [
        {"x": point["level"], "y": point[key], "series": series}
        for key, series in (("right", "This item"), ("sound", "A sound item"))
        for point in points.to_dicts()
    ]
    return Plot(
        name, plots.lines(rows, plots.axis("x", "Learner's level"), _share_axis(), small=True)
    )


def _learning(result: ContentResult) -> Section:
    curves = result.curves.partition_by("topic", as_dict=True)
    ordered = result.topics.sort(pl.col("flags") == "", -pl.col("answers"), "topic").to_dicts()
    drawable = [one for one in ordered if len(curves.get((one["topic"],), ())) > 1]
    charts = [_curve(result, one, curves[one["topic"],]) for one in drawable[:_MOST_CURVES]]
    rows = [
        [
            topic_title(result.log, one["topic"]),
            f"{one['learners']:,}",
            number(one["known_on_arrival"], ".0%"),
            number(one["stuck_share"], ".0%"),
            interval_text(one["gain"], one["gain_low"], one["gain_high"])
            if one["gain_checked"]
            else "unchecked",
        ]
        for one in ordered
    ]
    columns = ["Topic", "Learners", "Known on arrival", "Stuck", "Gain in ten questions (log-odds)"]
    parts: list[Block] = [
        "A raw curve mixes learning with who is still practising and what the tutor asks them. The "
        "corrected one keeps the learners and items of the first question, and adds only what "
        "practice gave. Flagged topics come first, and then the largest.",
        *(_gallery(charts, len(drawable)) if charts else ()),
        long_table(Table(columns, rows)),
    ]
    return Section("Learning curves", "Each topic's learning curve", parts)


def _curve(result: ContentResult, topic: dict[str, Any], points: pl.DataFrame) -> Plot:
    found = points.rename({"opportunity": "x"})
    corrected = found.select("x", "low", "high", y="corrected", series=pl.lit("Corrected"))
    raw = found.select("x", y="raw", series=pl.lit("Raw"))
    marks = [_label(kind) for kind in topic["flags"].split()]
    marks += ["learning unchecked"] * (not topic["gain_checked"])
    title = topic_title(result.log, topic["topic"]) + (f": {', '.join(marks)}" if marks else "")
    x = plots.axis("x", "Question in the topic", scale={"type": "log", "nice": False})
    x["axis"] = {"values": [1, 2, 5, 10, 20, 50, 100, 500]}
    rows = corrected.to_dicts() + raw.to_dicts()
    return Plot(title, plots.lines(rows, x, _share_axis(), small=True))
