"""Each module holds a `typer.Typer` named `app`, and imports its work inside its commands to keep `--help` quick."""
