from pathlib import Path
from typing import Annotated

import typer

from tutorlens.errors import InputError

app = typer.Typer()


@app.command()
def serve(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="A mastery rule, a policy, or both.")
    ],
    host: Annotated[
        str, typer.Option(help="The address to listen on. The service has no authentication.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Give a mastery rule's decisions and a policy's choices over HTTP."""
    try:
        from tutorlens import service
    except ModuleNotFoundError as error:
        raise InputError(
            f"The service needs {error.name}. In the tutorlens folder, run: pip install '.[serve]'"
        ) from None

    service.serve(
        *files,
        host=host,
        port=port,
        on_listening=lambda url: typer.echo(f"Serving on {url} (see {url}/docs)", err=True),
    )
