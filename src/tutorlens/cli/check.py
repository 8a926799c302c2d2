import typer

from tutorlens.cli.log_options import LogSource, reads_log
from tutorlens.cli.output import AsJson, show

app = typer.Typer()


@app.command()
@reads_log
def check(source: LogSource, as_json: AsJson = False) -> None:
    """Show what was read and dropped, and what the log can answer."""
    from tutorlens import checking

    show(checking.check(source.read()), as_json=as_json)
