"""The audit: count the log, fit on a sample, score every shard, add the sums, draw findings."""

import os
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tutorlens.auditing import stages
from tutorlens.auditing.census import SAMPLE_ROWS, merge_censuses, sample_of, take_census
from tutorlens.auditing.gathering import Gathering
from tutorlens.auditing.result import AuditResult
from tutorlens.auditing.settings import CALENDAR_SPLITS, Settings, Wish, make_plan, seconds_in
from tutorlens.auditing.splits import survey_split, with_fair_split
from tutorlens.log.answer_log import Origin
from tutorlens.log.distributed import spread_log
from tutorlens.log.reading import read_log
from tutorlens.log.shards import shard_count, split_log
from tutorlens.policies.rewards import REWARDS
from tutorlens.progress import Progress, silent
from tutorlens.workers.cluster import cluster_workers
from tutorlens.workers.tasks import Pending, Workers, on_each, shared
from tutorlens.workers.threads import local_workers

_SHARDS_AT_ONCE = 8
_TOPICS_IN_A_PASS = 16


def audit(
    log: Any,
    *,
    method: str = "default",
    policies: Wish | Sequence[Wish] = (),
    rewards: str | Sequence[str] = (),
    top: int | None = None,
    topics: str | Sequence[str] = (),
    repeats: str = "auto",
    same_within: float | None = None,
    time_limit: float | None = None,
    delay: float | str = "1d",
    horizon: int = 1,
    action: str | Sequence[str] = "item",
    sweep: str | None = None,
    by: str | None = None,
    covariates: str | Sequence[str] = (),
    prerequisites: str | os.PathLike[str] | None = None,
    holdout: float = 0.2,
    resample: str = "learners",
    choices: bool = False,
    reading: Mapping[str, Any] | None = None,
    cluster: Any = None,
    seed: int = 0,
    progress: Progress = silent,
) -> AuditResult:
    """Estimate what other ways of choosing questions would have done.

    Args:
        log: What `read_log` returned, or anything that it reads.
        method: `default`, or `paper` for the audit paper's.
        policies: Names such as `uniform` or `target:0.8`, or functions of a batch of `Histories`.
        rewards: Names such as `correct` or `gain`, or numeric columns. By default, all that the
            log supports.
        top: Audit only this many of the largest topics.
        topics: Audit only these. The others still count as history.
        repeats: Whether a policy may repeat an item: `yes`, `no`, or `auto` for as the tutor does.
        same_within: A lift this near 0 counts as `same`. By default each reward has its own.
        time_limit: Seconds at which `score` falls to 0.
        delay: When `gain` counts the items known: seconds, or a time such as `12h` or `7d`.
        horizon: Follow each policy for up to this many answers.
        action: What a policy chooses: `item`, and also `direction` or `options`.
        sweep: `target`, to try every target success rate from 0.5 to 0.95. With the usual policies
            and a checked `gain`, five of them are tried anyway.
        by: Also split the findings by this column, or by `period`, `day`, `week` or `month`.
        covariates: Columns that were known of each learner before their first answer.
        prerequisites: A table of `item,prerequisite`, each an item or a concept.
        holdout: The share of learners that the paper's method holds out.
        resample: `rows` gives the paper's own bootstrap, which is too narrow.
        choices: Keep each policy's probabilities, as the result's `choices`.
        reading: Keywords of `read_log`, for a log that has not been read yet.
        cluster: A Dask scheduler's address or a `Client`, whose workers then read and audit.
    """
    settings = Settings(
        method=method,
        policies=[policies] if isinstance(policies, str) or callable(policies) else list(policies),
        rewards=[rewards] if isinstance(rewards, str) else list(rewards),
        top=top,
        topics=[topics] if isinstance(topics, str) else list(topics),
        repeats=repeats,
        same_within=same_within,
        time_limit=time_limit,
        delay=seconds_in(delay),
        horizon=horizon,
        action=[
            part.strip() for part in (action.split(",") if isinstance(action, str) else action)
        ],
        sweep=sweep,
        by=by,
        covariates=[covariates] if isinstance(covariates, str) else list(covariates),
        prerequisites=None if prerequisites is None else os.fspath(prerequisites),
        holdout=holdout,
        resample=resample,
        seed=seed,
    )
    if cluster is not None:
        with cluster_workers(cluster) as workers:
            wanted = [
                *further_columns(settings.rewards, None),
                *([by] if by else []),
                *settings.covariates,
            ]
            spread = spread_log(workers, log, reading or {}, wanted=wanted, progress=progress)
            gathering = audit_shards(
                workers, spread.shards, settings, choices=choices, progress=progress
            )
        return gathering.result(spread.summary, spread.notes, Origin())
    progress("Reading the log", 0.0)
    log = read_log(log, **(reading or {}))
    with local_workers() as workers:
        shards = split_log(log, shard_count(log.answers.height, workers.width))
        gathering = audit_shards(
            workers, shards, settings, choices=choices, progress=progress, whole=log
        )
    return gathering.result(log.summary(), log.notes, log.origin)


def further_columns(rewards: Sequence[str], by: str | None) -> list[str]:
    """The columns, beyond a log's own, that these options need `read_log` to keep."""
    named = [name for name in rewards if name not in REWARDS]
    return named + ([by] if by and by not in CALENDAR_SPLITS else [])


def audit_shards(
    workers: Workers,
    shards: Sequence[Any],
    settings: Settings,
    *,
    choices: bool,
    progress: Progress,
    whole: Any = None,
) -> Gathering:
    """`shards` are logs of whole learners, or pending ones. `whole` is their union, if at hand."""
    census = merge_censuses(on_each(workers, take_census, shards))
    planned = make_plan(settings, census)
    if settings.by:
        surveys = on_each(workers, survey_split, shards, shared(workers, planned))
        planned = with_fair_split(planned, surveys)
    gathering, plan = Gathering(planned, choices=choices), shared(workers, planned)
    arms = on_each(workers, stages.sum_arms, shards, plan) if "arm" in census.columns else []

    shares = census.sampled_shares(SAMPLE_ROWS)
    sample, sampled = whole, min(shares.values()) < 1
    if whole is None or sampled:
        sample = workers.submit(
            stages.join_samples,
            *(workers.submit(sample_of, shard, shares, settings.seed) for shard in shards),
        )
    progress("Preparing (the first run also compiles, which takes some seconds)", 0.02)
    without_choice = workers.submit(stages.topics_without_choice, plan, sample)
    method = workers.submit(stages.choose_method, plan, sample, without_choice)
    prepared_sample = workers.submit(stages.prepare_to_fit, method, sample)

    skipped, topics = without_choice.result(), []
    for place, topic in enumerate(planned.topics):
        if settings.top and place >= settings.top:
            gathering.skip(topic, f"it is not among the {settings.top} largest topics (--top)")
        elif topic in skipped:
            gathering.skip(topic, skipped[topic])
        else:
            topics.append(topic)
    for topic in census.by_topic:
        if topic not in planned.topics:
            gathering.skip(topic, "it was not named by --topic")
    # Any fault in the options or the machine shows here, even if no topic gets as far as fitting.
    workers.submit(bool, method).result()
    # What is prepared takes three times the log's memory. So that of a large log is not kept, and
    # each pass over a shard scores many topics.
    at_once = _TOPICS_IN_A_PASS if sampled else 1
    if not sampled:
        shards = [workers.submit(stages.prepare, plan, method, one) for one in shards]
    rows = {topic: int(census.by_topic[topic]["rows"].sum()) for topic in topics}
    done, total = 0.0, sum(rows.values())
    progress("Fitting and scoring", 0.05)
    for fitted in _fit_ahead(workers, topics, at_once, plan, method, prepared_sample):
        tallies, steps = _score(workers, shards, plan, method, choices, *fitted.values())
        facts = workers.submit(stages.describe_topics, plan, tallies, *fitted.values())
        for step in steps:
            step.result()
            done += sum(rows[topic] for topic in fitted) / len(steps)
            progress("Fitting and scoring", min(0.05 + 0.95 * done / total, 1))
        for audited in zip(fitted, facts.result(), tallies.result(), strict=True):
            gathering.add(*audited)
    if arms:
        gathering.compare_arms(arms)
    return gathering


def _fit_ahead(
    workers: Workers, topics: Sequence[str], at_once: int, *arguments: Pending
) -> Iterator[dict[str, Pending]]:
    """Fit a few topics ahead of those being scored: workers stay busy, and few models wait."""
    waiting, fitting = deque(topics), deque[tuple[str, Pending]]()
    while waiting or fitting:
        while waiting and len(fitting) < max(workers.width, at_once):
            topic = waiting.popleft()
            fitting.append((topic, workers.submit(stages.fit_topic, *arguments, topic)))
        yield dict(fitting.popleft() for _ in range(min(at_once, len(fitting))))


def _score(
    workers: Workers, shards: Sequence[Any], *arguments: Any
) -> tuple[Pending, list[Pending]]:
    """Each topic's sums, added a few shards at a time, and a mark of each such step."""
    step = max(_SHARDS_AT_ONCE, 2 * workers.width)
    total: list[Pending] = []
    steps = []
    for first in range(0, len(shards), step):
        scored = [
            workers.submit(stages.score_shard, shard, *arguments)
            for shard in shards[first : first + step]
        ]
        total = [workers.submit(stages.add_tallies, *total, *scored)]
        steps.append(workers.submit(bool, *total))
    return total[0], steps
