"""Run a trial for many seeds in parallel, saving each result so that a stopped run resumes."""

import json
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import polars as pl

from tutorlens.files import whole_file

RESULTS = Path(__file__).parent / "results"


def add_options(parser, *, logs, quick):
    parser.add_argument("--logs", type=int, default=logs, help="logs for each tutor")
    parser.add_argument("--quick", dest="logs", action="store_const", const=quick)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument(
        "--results", type=Path, default=RESULTS, help="delete this folder to measure afresh"
    )


def run_trials(trial, cases, options, **fixed):
    """All records of `trial(*case, **fixed)`, which returns a list of them, as one frame."""
    folder = options.results / trial.__name__
    files = {case: folder / ("-".join(map(str, case)) + ".json") for case in cases}
    waiting = [case for case, file in files.items() if not file.exists()]
    os.environ.update(POLARS_MAX_THREADS="1", OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(options.processes, multiprocessing.get_context("spawn")) as pool:
        saving = [pool.submit(_save, trial, case, fixed, files[case]) for case in waiting]
        for done, one in enumerate(saving, 1):
            one.result()
            print(f"{trial.__name__}: {done} of {len(waiting)}", end="\r", file=sys.stderr)
    records = [record for file in files.values() for record in json.loads(file.read_text())]
    return pl.DataFrame(records, infer_schema_length=None)


def _save(trial, case, fixed, file):
    records = trial(*case, **fixed)
    with whole_file(file) as draft:
        draft.write_text(json.dumps(records))


def print_table(title, table):
    with pl.Config(
        tbl_formatting="MARKDOWN",
        tbl_hide_column_data_types=True,
        tbl_hide_dataframe_shape=True,
        tbl_rows=-1,
        tbl_cols=-1,
        tbl_width_chars=250,
        fmt_str_lengths=80,
        float_precision=4,
    ):
        print(f"\n{title}\n\n{table}")
