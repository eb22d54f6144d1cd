"""Small versioned JSON files."""

from datetime import datetime
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from napari_malaria.errors import InputError, too_new
from napari_malaria.files import put_in_place, replacing


class DamagedFile(InputError):
    """A stored file whose contents make no sense, such as one that a power cut left empty."""


class Versioned(BaseModel):
    """A format's version is its class's default."""

    version: int = 1

    @classmethod
    def is_newer(cls, data: bytes) -> bool:
        """Than this release can read. What is no JSON object raises `ValidationError`."""
        return Versioned.model_validate_json(data).version > cls.model_fields["version"].default


class Stored(Versioned):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @field_validator("version")
    @classmethod
    def _todays(cls, _version: int) -> int:
        return cls.model_fields["version"].default

    @classmethod
    def parse(cls, data: bytes, source: Path) -> Self:
        try:
            if cls.is_newer(data):
                raise too_new(source)
            return cls.model_validate_json(cls.upgraded(data, Versioned.model_validate_json(data).version))
        except ValidationError as error:
            raise DamagedFile(f"{source}: damaged ({cls._fault(error)})") from error

    @classmethod
    def upgraded(cls, data: bytes, version: int) -> bytes:
        """A file of that version, as today's. A format that has changed overrides this."""
        return data

    @classmethod
    def load(cls, path: Path, notices: list[str] | None = None) -> Self:
        """The defaults, where there is no such file. So too for a damaged one, if there are `notices` to say so."""
        try:
            return cls.parse(path.read_bytes(), path) if path.exists() else cls()
        except DamagedFile as damage:
            if notices is None:
                raise
            notices.append(f"{damage}. Enter what it held again; the damaged file is then kept beside the new one.")
            return cls()

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.model_dump_json(), encoding="utf-8")

    def save_over(self, path: Path) -> None:
        """A newer release's file is refused, and a damaged one is kept under another name."""
        try:
            self.load(path)
        except DamagedFile:
            put_in_place(path, path.with_name(f"{path.name}.damaged-{datetime.now():%Y%m%d-%H%M%S}"))
        self.save(path)

    def changed(self, **values: Any) -> Self:
        """A copy with what a user typed, or an `InputError` that says what is wrong with it.

        A value may be a function of the present one.
        """
        values = {name: value(getattr(self, name)) if callable(value) else value for name, value in values.items()}
        try:
            return self.model_validate(dict(self) | values)
        except ValidationError as error:
            raise InputError(self._fault(error)) from error

    @classmethod
    def _fault(cls, error: ValidationError) -> str:
        fault = error.errors()[0]
        cause = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            return cause
        name = str(fault["loc"][0])
        return f"{getattr(cls.model_fields.get(name), 'title', None) or name}: {cause}"
