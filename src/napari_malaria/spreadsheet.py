"""Users' text in files that a spreadsheet will open."""


def as_text(value: str) -> str:
    """With a leading apostrophe where a spreadsheet would run it as a formula."""
    return f"'{value}" if value.lstrip("'").startswith(("=", "+", "-", "@", "\t", "\r")) else value


def from_text(value: str) -> str:
    """The inverse of `as_text`."""
    return value[1:] if value.startswith("'") and as_text(value[1:]) == value else value
