"""A real scheduler and two worker processes give the single machine's result."""

import json
import signal
import socket
import subprocess
import sys
import time
from collections import Counter

import numpy as np
import polars as pl
import pytest
from distributed import get_task_stream
from polars.testing import assert_frame_equal

import tutorlens
from benchmarks.loopback_cluster import loopback_cluster
from tutorlens import InputError, mastery
from tutorlens.auditing import census, pipeline
from tutorlens.workers import cluster as dask_workers


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with loopback_cluster(tmp_path_factory.mktemp("dask"), "first", "second") as running:
        yield running


@pytest.fixture(scope="module")
def alone(folder):
    return tutorlens.audit(folder, by="school", choices=True)


@pytest.fixture(scope="module")
def rule(answers):
    return mastery.fit(answers.filter(pl.col("topic") == "topic1"), accuracy=0.7).rule


def command(*words):
    return [sys.executable, "-m", "tutorlens", *map(str, words)]


def until(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.02)


def tasks_on(cluster):
    return cluster.client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


def runs_of(stream, task):
    """How often each task of this kind ran to its end."""
    return Counter(one["key"] for one in stream.data if one["key"].startswith(f"{task}-"))


def test_audit(cluster, folder, alone, cut_into, assert_same):
    cut_into(shard_rows=2_500)
    with get_task_stream(cluster.client) as stream:
        result = tutorlens.audit(folder, by="school", choices=True, cluster=cluster.client)
    assert_same(result.to_dict(), alone.to_dict())
    assert result.log == alone.log and result.log["dropped"] and result.findings
    assert_frame_equal(result.choices, alone.choices)
    assert len({one["worker"] for one in stream.data if one["key"].startswith("score_shard")}) == 2
    assert cluster.client.status == "running"
    until(lambda: not tasks_on(cluster))


def test_the_papers_method_on_a_sample(cluster, folder, cut_into, monkeypatch, assert_same):
    monkeypatch.setattr(pipeline, "SAMPLE_ROWS", 8_000)
    monkeypatch.setattr(census, "_LEAST_SAMPLE_OF_A_TOPIC", 1)
    expected = tutorlens.audit(folder, method="paper", top=1)
    cut_into(shard_rows=2_500)
    result = tutorlens.audit(folder, method="paper", top=1, cluster=cluster.address)
    assert result.findings
    assert_same(result.to_dict(), expected.to_dict())


def test_a_frame_and_a_policy_of_ones_own(cluster, answers, cut_into, assert_same):
    options = {"policies": lambda seen: np.eye(len(seen.items))[0], "rewards": "correct", "top": 1}

    expected = tutorlens.audit(answers, **options)
    cut_into(shard_rows=5_000)
    result = tutorlens.audit(answers, **options, cluster=cluster.client)
    assert_same(result.to_dict(), expected.to_dict())


def test_apply(cluster, folder, rule, cut_into):
    expected = mastery.apply(rule, folder)
    cut_into(shard_rows=1_000)
    assert mastery.apply(rule, folder, cluster=cluster.client).to_dict() == expected.to_dict()
    assert "the fallback rule" in " ".join(expected.notes) and expected.decisions.height > 50


def test_apply_from_the_command_line(cluster, answers, by_date, rule, tmp_path):
    folder = by_date(answers.rename({"learner": "pupil_key"}))
    rule.save(tmp_path / "rule.json")
    words = (tmp_path / "rule.json", folder.name, "--column", "learner=pupil_key", "--json")
    run = subprocess.run(
        command("mastery", "apply", *words, "--cluster", cluster.address),
        cwd=folder.parent,
        capture_output=True,
        check=True,
    )
    assert json.loads(run.stdout) == mastery.apply(rule, answers).to_dict()


def test_a_workers_refusal_is_the_single_machines(cluster, answers, by_date):
    bad = pl.when(pl.int_range(pl.len()) == 5_000).then(pl.lit("maybe")).otherwise(pl.lit("1"))
    folder = by_date(answers.with_columns(correct=bad))
    with pytest.raises(InputError, match="maybe") as expected:
        tutorlens.audit(folder)
    run = subprocess.run(
        command("audit", folder, "--cluster", cluster.address), capture_output=True, text=True
    )
    said = [line for line in run.stderr.splitlines() if not line.endswith("...")]
    assert (run.returncode, run.stdout, said) == (2, "", [f"Error: {expected.value.message}"])


def test_a_policy_that_workers_cannot_import(cluster, folder, tmp_path, monkeypatch):
    (tmp_path / "only_here.py").write_text("def choose(seen):\n    return seen.eligible\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match="A worker cannot import only_here"):
        tutorlens.audit(folder, policies="python:only_here:choose", cluster=cluster.client)


def test_ctrl_c_leaves_nothing_on_the_cluster(cluster, folder, tmp_path):
    words = ("--choices", tmp_path / "choices.csv", "--cluster", cluster.address)
    with subprocess.Popen(
        command("audit", folder, *words),
        stderr=subprocess.PIPE,
        text=True,
        # A test run in the background would hand down an ignored Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as run:
        next(line for line in run.stderr if line.startswith("Fitting"))
        assert tasks_on(cluster)
        run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.stderr.read()
    assert run.returncode == 130 and not list(tmp_path.iterdir())
    until(lambda: not tasks_on(cluster))


def test_an_interrupt_leaves_nothing_on_a_client_that_stays_open(cluster, folder):
    def interrupt(activity, _finished):
        if activity.startswith("Fitting"):
            assert tasks_on(cluster)
            raise KeyboardInterrupt

    # As in a notebook, the traceback keeps every future alive.
    with pytest.raises(KeyboardInterrupt) as kept:
        tutorlens.audit(folder, cluster=cluster.client, progress=interrupt)
    until(lambda: not tasks_on(cluster))
    assert kept.traceback


def test_another_version_is_refused(cluster, folder, tmp_path):
    (tmp_path / "tutorlens-0.0.1.dist-info").mkdir()
    (tmp_path / "tutorlens-0.0.1.dist-info" / "METADATA").write_text("Version: 0.0.1\n")
    cluster.add_workers("old", PYTHONPATH=str(tmp_path))
    try:
        with pytest.raises(InputError, match=r"has tutorlens 0\.0\.1, and this machine has"):
            tutorlens.audit(folder, cluster=cluster.client)
    finally:
        cluster.kill("old")
        until(lambda: len(cluster.client.nthreads()) == 2)


def test_a_worker_killed_part_way(cluster, folder, alone, cut_into, assert_same):
    killed_at = []

    def kill_after_one_topic(activity, finished):
        if activity.startswith("Fitting") and finished > 0.05 and not killed_at:
            # The worker with the most shards that no other has.
            [(victim, _)] = Counter(
                holders[0]
                for key, holders in cluster.client.who_has().items()
                if key.startswith("prepare-") and len(holders) == 1
            ).most_common(1)
            cluster.kill(cluster.client.scheduler_info()["workers"][victim]["name"])
            killed_at.append(finished)

    cut_into(shard_rows=1_200)
    with get_task_stream(cluster.client) as stream:
        result = tutorlens.audit(
            folder, by="school", choices=True, cluster=cluster.client, progress=kill_after_one_topic
        )
    assert killed_at[0] < 0.5 and len(cluster.client.nthreads()) == 1
    assert max(runs_of(stream, "prepare").values()) > 1, "Nothing was lost and computed again."
    assert_same(result.to_dict(), alone.to_dict())
    assert_frame_equal(result.choices, alone.choices)


@pytest.fixture(scope="module")
def model(answers):
    return tutorlens.model.fit(answers).model


@pytest.mark.parametrize("moment", ["Predicting", "Checking topics"])
def test_predict_and_content_outlive_a_worker(cluster, folder, model, cut_into, moment):
    def run(**where):
        if moment == "Predicting":
            return tutorlens.model.predict(model, folder, **where).predictions
        return tutorlens.content(folder, model=model, **where).topics

    def kill_a_holder(activity, _finished):
        if activity == moment:
            until(lambda: any(cluster.client.has_what().values()))
            held = cluster.client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            cluster.kill(cluster.client.scheduler_info()["workers"][victim]["name"])

    expected = run()
    cluster.add_workers(moment)
    workers = len(cluster.client.nthreads())
    cut_into(shard_rows=1_200)
    assert_frame_equal(run(cluster=cluster.client, progress=kill_a_holder), expected, abs_tol=2e-4)
    assert len(cluster.client.nthreads()) == workers - 1


def test_losing_every_worker_and_then_the_scheduler(folder, rule, tmp_path, monkeypatch):
    monkeypatch.setattr(dask_workers, "FIRST_WORKER_SECONDS", 0.1)
    monkeypatch.setattr(dask_workers, "NEXT_WORKER_SECONDS", 0.1)
    with loopback_cluster(tmp_path) as cluster:
        with pytest.raises(InputError, match=r"has no workers\. Start one with: dask worker tcp:"):
            mastery.apply(rule, folder, cluster=cluster.address)
        address = cluster.address
        for lost, message in (("worker", "has no workers"), ("scheduler", "stopped answering")):
            cluster.add_workers("worker")

            def lose(activity, _finished, lost=lost):
                if activity.startswith("Putting"):
                    cluster.kill(lost)

            with pytest.raises(InputError, match=message):
                mastery.apply(rule, folder, cluster=address, progress=lose)


def test_no_scheduler_at_the_address(folder, monkeypatch):
    monkeypatch.setattr(dask_workers, "CONNECT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*silent.getsockname())
        with pytest.raises(InputError, match=f"No Dask scheduler answers at '{address}'"):
            tutorlens.audit(folder, cluster=address)
        silent.listen()
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            tutorlens.audit(folder, cluster=address)


@pytest.mark.parametrize("wrong", ["", "no port", 8786])
def test_what_is_not_an_address(folder, wrong):
    with pytest.raises(InputError, match="such as tcp://HOST:8786"):
        tutorlens.audit(folder, cluster=wrong)


def test_without_the_extra(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(InputError, match=r"\.\[cluster\]"):
        tutorlens.audit(folder, cluster="never used")
