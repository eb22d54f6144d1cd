"""The one kind of error that users are meant to read."""


class InputError(Exception):
    """Input that can't be used. The message names the file and the cause, and is shown with no traceback."""
