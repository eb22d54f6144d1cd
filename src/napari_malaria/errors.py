"""The one kind of error that users are meant to read."""


class InputError(Exception):
    """Input that can't be used. The message names the file and the cause, and is shown with no traceback."""


def too_new(file: object) -> InputError:
    """For a stored format whose version this release does not know."""
    return InputError(f"{file}: saved by a newer napari-malaria. Update it to open this file.")
