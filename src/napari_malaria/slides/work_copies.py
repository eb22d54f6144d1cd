"""Work that was carried on in the user's own folder while the slide's was read-only, and its way back."""

import filecmp
import os
import shutil
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from napari_malaria.files import put_in_place, replacing, scratch_beside


def copy_writable(source: Path, target: Path) -> None:
    """A copy that is cut short never takes the original's place."""
    with scratch_beside(target) as scratch:
        for file in _files_in(source):
            (copy := scratch / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
            _copy(file, copy)
        put_in_place(scratch, target)


def take_in(source: Path, target: Path) -> None:
    """Add one work folder's contents to another's. Both may have been worked on, and nothing of either is lost."""
    for report in sorted(source.glob("reports/[0-9]*")):
        kept = [folder / "record.json" for folder in target.glob("reports/[0-9]*")]
        if not any(_is_same(report / "record.json", record) for record in kept if record.exists()):
            copy = target / "reports" / report.name
            copy_writable(report, copy.with_name(f"{report.name}-{_stamp(report)}") if copy.exists() else copy)
    for file in _files_in(source):
        part = file.relative_to(source)
        if part.parts[0].startswith(("reports", "blocks-")) or _is_same(file, copy := target / part):
            continue
        if copy.exists() and file.suffix == ".sqlite":  # a reader's files are read together, whatever their names
            copy = copy.with_stem(f"{copy.stem}-{_stamp(file)}")
        elif copy.exists() and (file.suffix == ".spare" or file.stat().st_mtime <= copy.stat().st_mtime):
            continue
        elif copy.exists() and part.parts[0] in ("specimen.json", "remarks"):
            _copy(copy, copy.with_name(f"{copy.name}.replaced-{_stamp(copy)}"))
        with replacing(copy) as draft:
            _copy(file, draft)


def bring_back(source: Path, target: Path) -> None:
    """`source` stays, under a name by which no slide finds it."""
    take_in(source, target)
    put_in_place(source, source.with_name(f"{source.name}.returned-{datetime.now():%Y%m%d-%H%M%S}"), sync=False)


def _files_in(folder: Path) -> Iterator[Path]:
    return (file for file in sorted(folder.rglob("[!.]*")) if file.is_file() and not file.is_symlink())


def _copy(file: Path, copy: Path) -> None:
    """With its date, by which the later of two is told, but not its read-only mode."""
    shutil.copyfile(file, copy)
    os.utime(copy, ns=(file.stat().st_atime_ns, file.stat().st_mtime_ns))


def _is_same(file: Path, other: Path) -> bool:
    return file.exists() and other.exists() and filecmp.cmp(file, other, shallow=False)


def _stamp(path: Path) -> str:
    return f"{datetime.fromtimestamp(path.stat().st_mtime):%Y%m%d-%H%M%S}"
