"""`tutorlens demo`."""

from pathlib import Path

import typer

from tutorlens.cli.output import AsJson, ReportFolder, Seed, progress_line, show

app = typer.Typer()


@app.command()
def demo(
    output: ReportFolder = Path("tutorlens-demo"),
    seed: Seed = 0,
    as_json: AsJson = False,
) -> None:
    """Review a simulated tutor, and hold the forecast against the truth."""
    with progress_line() as progress:
        progress("Starting", 0.0)
        from tutorlens import demonstration

        result = demonstration.demo(output, seed=seed, progress=progress)
    show(result, as_json=as_json)
