"""Where a slide on a server is. Passwords and tokens go to that server, and never into a message or a file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import quote, unquote, urlsplit

from napari_malaria.errors import InputError

# `Path` drops the second slash, and on Windows turns the others round.
WEB = re.compile(r"\s*(https?):[/\\]+", re.IGNORECASE)


@dataclass(frozen=True, repr=False)
class Address:
    """An `http(s)` address. It has the few parts of a `Path` that name a slide."""

    url: str  # whole, with any password and query

    def __str__(self) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    def __repr__(self) -> str:
        return f"<Address {self}>"

    @property
    def name(self) -> str:
        """Fit to name a file on any system."""
        parts = urlsplit(self.url)
        return re.sub(r'[\\/:*?"<>|\x00-\x1f]', "_", unquote(parts.path.rpartition("/")[2]) or parts.hostname or "")

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name).stem

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.name).suffix

    @property
    def parent(self) -> Address:
        parts = urlsplit(self.url)
        return Address(parts._replace(path=parts.path.rpartition("/")[0]).geturl())

    def with_ending(self, ending: str) -> Address:
        """With `ending` in the place of its suffix."""
        parts = urlsplit(self.url)
        return Address(parts._replace(path=parts.path.removesuffix(self.suffix) + ending).geturl())

    def __truediv__(self, name: str) -> Address:
        """The query is kept, since a token in it usually opens a slide's tiles too."""
        parts = urlsplit(self.url)
        return Address(parts._replace(path=f"{parts.path}/{quote(name)}").geturl())


Source = Path | Address


def source_of(given: str | os.PathLike[str] | Address) -> Source:
    """An address if the text is one, and otherwise an absolute path."""
    if isinstance(given, Address):
        return given
    text = os.fspath(given)
    if not (start := WEB.match(text)):
        return Path(os.path.abspath(Path(text).expanduser()))  # noqa: PTH100 (`resolve` would swap a link for its target)
    try:
        parts = urlsplit(f"{start[1].lower()}://{text[start.end() :].strip()}".replace("\\", "/"))
        is_sound = parts.hostname and parts.port != 0 and "@" not in parts.fragment
    except ValueError:
        is_sound = False
    if not is_sound:  # and so there is no telling which part of it is secret
        raise InputError("That address has no valid server name. In a password, write / as %2F, ? as %3F and # as %23.")
    return Address(parts._replace(path=parts.path.rstrip("/"), fragment="").geturl())
