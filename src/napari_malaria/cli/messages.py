"""What commands say on standard error."""

import typer


def warn(*warnings: str) -> None:
    for warning in warnings:
        typer.echo(f"Warning: {warning}", err=True)


def complain(error: Exception | str) -> None:
    if isinstance(error, OSError) and error.filename:
        error = f"{error.filename}: {error.strerror}"
    typer.echo(f"Error: {error}", err=True)
