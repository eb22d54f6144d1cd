"""Small versioned JSON files."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from napari_malaria.errors import InputError, too_new
from napari_malaria.files import replacing


class Versioned(BaseModel):
    """A format's version is its class's default."""

    version: int = 1

    @classmethod
    def is_newer(cls, data: bytes) -> bool:
        """Than this release can read. What is no JSON object raises `ValidationError`."""
        return Versioned.model_validate_json(data).version > cls.model_fields["version"].default


class Stored(Versioned):
    model_config = ConfigDict(frozen=True, str_strip_whitespace=True, allow_inf_nan=False)

    @classmethod
    def parse(cls, data: bytes, source: Path) -> Self:
        try:
            if cls.is_newer(data):
                raise too_new(source)
            return cls.model_validate_json(cls.upgraded(data, Versioned.model_validate_json(data).version))
        except ValidationError as error:
            raise InputError(f"{source}: damaged ({cls._fault(error)})") from error

    @classmethod
    def upgraded(cls, data: bytes, version: int) -> bytes:
        """A file of that version, as today's. A format that has changed overrides this."""
        return data

    @classmethod
    def load(cls, path: Path) -> Self:
        """The defaults, where there is no such file."""
        return cls.parse(path.read_bytes(), path) if path.exists() else cls()

    def save(self, path: Path) -> None:
        with replacing(path) as scratch:
            scratch.write_text(self.model_dump_json(), encoding="utf-8")

    def changed(self, **values: Any) -> Self:
        """A copy with what a user typed, or an `InputError` that says what is wrong with it."""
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
