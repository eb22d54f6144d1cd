"""Many specimens into one table, with the user's own columns."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from napari_malaria.analysis.export import write_results
from napari_malaria.analysis.result import Analysis
from napari_malaria.csv_reading import Sheet, read_csv
from napari_malaria.errors import InputError
from napari_malaria.progress import Progress, part_of, unwatched
from napari_malaria.slides import Slide, open_slide
from napari_malaria.slides.address import WEB, Source, source_of
from napari_malaria.slides.fingerprints import digest
from napari_malaria.slides.formats.deepzoom import TILES_SUFFIX
from napari_malaria.slides.work_folder import SUFFIX
from napari_malaria.spreadsheet import write_csv

TABLE = "specimens.csv"
STAGE_COLUMNS = {"rings": "ring", "trophozoites": "trophozoite", "schizonts": "schizont"}
_FIGURES = ("red_cells", "infected_cells", "gametocytes", "parasitaemia_percent", "cell_diameter_px")
_MAKING = ("film", "sampled_percent", "method", "model", "model_version")
_COLUMNS = ["specimen", "results", *_FIGURES, "low_percent", "high_percent", "warnings", "error"]
_COLUMNS += [*STAGE_COLUMNS, *_MAKING]
_PATH_COLUMNS = ("path", "file", "folder", "slide", "specimen")  # the first that a sheet has
_RECEIPT = ".done"
_STEPS = 1000  # of the progress bar, for each specimen

Row = dict[str, Any]


class BatchEntry(NamedTuple):
    source: Source
    own: Row  # the user's columns, by their headings


def entries_of(paths: Sequence[str], out: Path) -> list[BatchEntry]:
    """A wildcard also catches what is no specimen: work folders, results, and a pyramid's folder of tiles."""
    sources = list(dict.fromkeys(map(source_of, paths)))
    pyramids = {path.with_name(path.stem + TILES_SUFFIX) for path in sources if isinstance(path, Path) and path.stem}

    def is_ours(path: Source) -> bool:
        if not isinstance(path, Path) or not path.is_dir():
            return False
        is_a_batch = any(path.glob(f"*/{_RECEIPT}")) and (path / TABLE).exists()
        return is_a_batch or path.suffix == SUFFIX or path == source_of(out) or path in pyramids

    return [BatchEntry(source, {}) for source in sources if not is_ours(source)]


def entries_in_sheet(path: Path) -> list[BatchEntry]:
    """Paths that are not absolute start from the sheet's folder."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: save the sheet as CSV")
    sheet = read_csv(path, *([name] for name in ("specimen", *_PATH_COLUMNS)))
    key = next(name for name in _PATH_COLUMNS if name in sheet.columns)
    own = {}
    for name, heading in sheet.headings.items():
        if name and name != key:
            own[f"{heading} (sheet)" if name in _COLUMNS else heading] = _values(sheet, name)
    entries = []
    for row, (text, place) in enumerate(zip(sheet.texts(key), sheet.places(), strict=True)):
        if not (text := text.strip()):
            raise InputError(f"{place}: {sheet.headings[key]} is empty")
        source = source_of(text if WEB.match(text) else path.parent / Path(text.replace("\\", "/")).expanduser())
        entries.append(BatchEntry(source, {heading: values[row] for heading, values in own.items()}))
    if not entries:
        raise InputError(f"{path}: no specimen is listed under the header")
    return entries


def _values(sheet: Sheet, name: str) -> list[Any]:
    """Numbers, however they were spelt, if the whole column is numbers. Codes such as 007 stay text."""
    texts = [text.strip() for text in sheet.texts(name)]
    if not any(re.fullmatch(r"0\d+|\d{15,}|.*_.*", text) for text in texts):
        with suppress(InputError):
            return [int(number) if number.is_integer() else number for number in sheet.numbers(name).tolist()]
    return texts


def analyze_many(
    entries: Sequence[BatchEntry],
    out: Path,
    analyse: Callable[[Slide, Progress], Analysis],
    settings: str,
    progress: Progress = unwatched,
) -> list[Row]:
    """This batch's rows. In the table they follow those of other specimens that an earlier batch left there.

    A specimen whose results came from the same data and `settings` is not analysed again.
    """
    earlier = _stored_rows(out / TABLE)
    folders = {row["specimen"]: str(row["results"]) for row in earlier if _is_a_name(str(row.get("results", "")))}
    rows: list[Row] = []
    for at, (source, own) in enumerate(entries):
        if str(source) not in folders:
            is_taken = source.name.casefold() in {TABLE, *map(str.casefold, folders.values())}
            folders[str(source)] = source.name + f"-{digest([ascii(str(source)).encode()])}" * is_taken
        row: Row = {"specimen": str(source), "error": ""}
        part = part_of(progress, at * _STEPS, (at + 1) * _STEPS, len(entries) * _STEPS)
        try:
            summary = _summary(open_slide(source), out / folders[str(source)], analyse, settings, part)
        except (InputError, OSError) as error:
            row["error"] = str(error)
        else:
            row |= {name: summary.get(name) for name in _FIGURES + _MAKING}
            row |= {column: summary["stages"][stage] for column, stage in STAGE_COLUMNS.items()}
            row["low_percent"], row["high_percent"] = summary["parasitaemia_interval_percent"] or (None, None)
            row |= {"results": folders[str(source)], "warnings": " ".join(summary["warnings"])}
        before = next((old for old in earlier if old["specimen"] == str(source)), {})
        rows.append({name: value for name, value in before.items() if name not in _COLUMNS} | own | row)
        fresh = {row["specimen"] for row in rows}
        _write_table(out / TABLE, [old for old in earlier if old["specimen"] not in fresh] + rows)
    return rows


def _is_a_name(text: str) -> bool:
    return text not in ("", "..") and Path(text).name == text


def _stored_rows(path: Path) -> list[Row]:
    if not path.exists():
        return []
    try:
        sheet = read_csv(path, ("specimen", "results"))
    except InputError as error:
        raise InputError(f"{error}. It is no table of an earlier batch: choose another --out folder.") from error
    texts = ("specimen", "results", "model", "model_version")
    columns = {
        name if name in _COLUMNS else heading: sheet.texts(name) if name in texts else _values(sheet, name)
        for name, heading in sheet.headings.items()
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def _write_table(path: Path, rows: list[Row]) -> None:
    header = list(dict.fromkeys([*_COLUMNS, *(name for row in rows for name in row)]))
    write_csv(path, header, ([row.get(name) for name in header] for row in rows))


def _summary(
    slide: Slide, folder: Path, analyse: Callable[[Slide, Progress], Analysis], settings: str, progress: Progress
) -> dict[str, Any]:
    run, receipt = digest([ascii((slide.stamp, settings)).encode()]), folder / _RECEIPT
    with suppress(OSError, ValueError):
        if receipt.read_text() == run and (folder / "cells.csv").exists():
            return json.loads((folder / "summary.json").read_bytes())
    analysis = analyse(slide, progress)
    progress(1, 1)  # a cancelled batch ends here, before a partial result can pass for a finished one
    receipt.unlink(missing_ok=True)
    write_results(analysis, folder)
    receipt.write_text(run)
    return analysis.summary()
