"""The learner model: prediction beside its peers, a real post-test, false learning, and scale.

python -m benchmarks.model --data FOLDER [--pybkt PYTHON] [--part prediction|post-test|null|scale]
"""

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, roc_auc_score

import tutorlens
from benchmarks import seeds
from tutorlens.auditing.default.checks import prediction_facts, prediction_sums
from tutorlens.log.shards import keep_rows

LOGS = {
    "assistments-2009.csv.gz": {},
    "statics-2011.csv.gz": {},
    "statistics-cloze.csv.gz": {"test": {"phase": "Posttest"}},
    "flashcard-experiment.csv.gz": {},
    "licensure-exam.csv.gz": {},
    "pisa-2018.csv": {
        "columns": {"learner": "ID", "correct": "y", "response_time": "RT"},
        "response_unit": "s",
    },
    "slimstampen-export.csv": {},
}
STILL_TUTORS = ("leitner", "retry", "argmax")


def held_out(log, share):
    if "split" in log.extra.columns:
        return (log.extra["split"] == "test").to_numpy()
    return (log.learner_hashes(12) % 100 < 100 * share)[log.codes("learner")]


def skills(log):
    name = "concept" if log.has("concept") else "topic"
    answers = log.answers.with_columns(skill=pl.col(name).to_physical().cast(pl.Int64))
    return answers.with_columns(pl.col("skill").fill_null(0))


def best_lr(log, test):
    """Gervet et al. (2020): item, skill, and log counts of attempts and successes."""
    table, right = skills(log), pl.col("correct").fill_null(False).cast(pl.Int64)
    counts = [
        table.select(one.over(keys).log1p()).to_series().to_numpy()
        for keys in (["learner", "skill"], ["learner", "item"], ["learner"])
        for one in (pl.int_range(pl.len()), right.cum_sum() - right)
    ]
    rows, ones = np.arange(table.height), np.ones(table.height)
    by_skill = [
        sparse.csr_array((one, (rows, table["skill"].to_numpy()))) for one in (ones, *counts[:2])
    ]
    items = sparse.csr_array((ones, (rows, log.codes("item"))))
    design = sparse.hstack([items, *by_skill, np.column_stack(counts)]).tocsr()
    answered, correct = table["correct"].is_not_null().to_numpy(), table["correct"].to_numpy()
    start = time.perf_counter()
    fitted = LogisticRegression(max_iter=1000).fit(
        design[answered & ~test], correct[answered & ~test].astype(bool)
    )
    return fitted.predict_proba(design[answered & test])[:, 1], time.perf_counter() - start


def pybkt(log, test, python):
    table = skills(log).select(
        "correct", user_id="learner", skill_name="skill", order_id=pl.int_range(pl.len()), test=test
    )
    with tempfile.TemporaryDirectory() as folder:
        given, out = Path(folder, "log.csv"), Path(folder, "out.csv")
        table.drop_nulls("correct").cast({"correct": int}).write_csv(given)
        script = Path(__file__).with_name("pybkt_reference.py")
        seconds = subprocess.check_output([python, script, given, out], text=True).split()[-1]
        return pl.read_csv(out).to_series().to_numpy(), float(seconds)


def ours(log, test):
    training, testing = keep_rows(log, ~test), keep_rows(log, test)
    start = time.perf_counter()
    fitted = tutorlens.model.fit(training)
    seconds = time.perf_counter() - start
    predicted = tutorlens.model.predict(fitted, testing).predictions
    in_order = testing.answers.select("row").join(predicted, on="row", maintain_order="left")
    return in_order["probability"].to_numpy(), seconds


def prediction(options):
    tutorlens.model.fit(tutorlens.simulate(rows=5000).log)
    peers = {"ours": ours, "Best-LR": best_lr}
    if options.pybkt:
        peers["pyBKT"] = lambda log, test: pybkt(log, test, options.pybkt)
    records = []
    for file in options.log or LOGS:
        log = tutorlens.read_log(options.data / file, **LOGS[file])
        test, record = held_out(log, 0.25), {"log": file}
        correct = log.answers.filter(test)["correct"].drop_nulls()
        for name, peer in peers.items():
            chances, seconds = peer(log, test)
            record |= {f"AUC, {name}": roc_auc_score(correct, chances), f"s, {name}": seconds}
        records.append(record)
    seeds.print_table("Held-out learners", pl.DataFrame(records))


def post_test(options):
    """Each learner's first post-test answer for each concept, from their practice alone."""
    file = "statistics-cloze.csv.gz"
    log = tutorlens.read_log(options.data / file, **LOGS[file])
    half, records = held_out(log, 0.5), []
    for own in (half, ~half):
        model = tutorlens.model.fit(keep_rows(log, ~own)).model
        for answers in log.answers.filter(own).partition_by("learner"):
            state, seen = model.start(), {}
            for row in answers.filter(role="practice").iter_rows(named=True):
                answer = row["item"], row["correct"], row["response_time"]
                state, seen[row["concept"]] = (
                    model.update(state, *answer, time=row["time"]),
                    row["time"],
                )
            tests = answers.filter(role="test").unique("concept", keep="first", maintain_order=True)
            for item, concept, now, correct in tests["item", "concept", "time", "correct"].rows():
                gap = now - seen.get(concept, -np.inf)
                records.append((model.predict(state, item, time=now), correct, gap))
    chance, correct, gap = np.array(records).T
    by_delay = prediction_facts(prediction_sums(chance, correct, gap), timed=True)["by_delay"]
    title = f"Post-test log-loss {log_loss(correct, chance):.3f} on {len(chance):,} answers"
    seeds.print_table(title, pl.DataFrame(by_delay))


def null_trial(tutor, seed):
    learners = "fading-boost" if tutor == "retry" else "no-learning"
    log = tutorlens.simulate(tutor=tutor, learners=learners, rows=20_000, seed=seed).log
    return [{"tutor": tutor, **tutorlens.model.fit(log).learning.lasting}]


def null(options):
    numbers = range(options.first_seed, options.first_seed + options.logs)
    found = seeds.run_trials(
        null_trial, [(one, seed) for seed in numbers for one in STILL_TUTORS], options
    )
    figures = found.group_by("tutor", maintain_order=True).agg(
        logs=pl.len(),
        holds_0=((pl.col("low") < 0) & (pl.col("high") > 0)).mean(),
        mean=pl.mean("value"),
        half_width=(pl.col("high") - pl.col("value")).median(),
    )
    seeds.print_table("Lasting learning where nobody learns", figures)


def scale(options):
    base, records = {"rows": 50_000, "items": 40, "topics": 2}, []
    tutorlens.model.fit(tutorlens.simulate(rows=5000).log)
    for grown in (None, *base):
        log = tutorlens.simulate(**base | ({grown: 10 * base[grown]} if grown else {})).log
        start = time.process_time()
        tutorlens.model.fit(log)
        records.append({"ten times the": grown, "CPU seconds": time.process_time() - start})
    seeds.print_table("Fitting", pl.DataFrame(records))


def main():
    parts = {"prediction": prediction, "post-test": post_test, "null": null, "scale": scale}
    parser = argparse.ArgumentParser(description=__doc__)
    seeds.add_options(parser, logs=40, quick=5)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--pybkt", help="the interpreter of an environment with pyBKT")
    parser.add_argument("--part", choices=parts, action="append")
    parser.add_argument("--log", choices=LOGS, action="append")
    options = parser.parse_args()
    for part in options.part or parts:
        parts[part](options)


if __name__ == "__main__":
    main()
