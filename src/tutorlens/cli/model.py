from pathlib import Path
from typing import Annotated

import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import AsJson, Cluster, Seed, output_file, progress_line, show

app = typer.Typer()


@app.command()
@reads_log
def fit(
    source: LogSource,
    output: Annotated[Path | None, output_file("MODEL", "Save the model here.")] = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Learn how these learners answer, learn and forget."""
    from tutorlens import model

    with progress_line() as progress:
        result = model.fit(source.read(), seed=seed, progress=progress)
    if output:
        result.save(output)
    show(result, as_json=as_json)


@app.command()
@reads_log
def predict(
    model_file: Annotated[Path, typer.Argument(metavar="MODEL", help="The file from `model fit`.")],
    source: LogSource,
    output: Annotated[Path | None, output_file("FILE", "Save them as .csv or .parquet.")] = None,
    cluster: Cluster = None,
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Give the chance of each answer in a log, from the learner's earlier rows alone."""
    from tutorlens import model

    with progress_line() as progress:
        result = model.predict(
            model_file, source.paths, reading=source.reading(), cluster=cluster, progress=progress
        )
    if output:
        result.save(output)
    show(result, as_json=as_json)
