"""The worklist's index. It is only ever a copy of what the work folders hold, so losing it loses nothing."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pydantic import TypeAdapter

from napari_malaria import __version__
from napari_malaria.cases.worklist.row import CaseRow, CaseState
from napari_malaria.files import data_folder, replacing
from napari_malaria.progress import Progress, unwatched
from napari_malaria.review.readers import Preferences
from napari_malaria.slides.work_folder import SAMPLES, SUFFIX, record_in, remembered_places, work_store

LAYOUT = f"{__version__} {' '.join(CaseRow._fields)}"  # an index of any other is built again
SETTLED_NS = 3 * 10**9  # some disks keep a folder's date to two seconds, so a later change could bear the same
Entries = dict[str, tuple[int, list[CaseRow]]]  # by folder: its stamp, and the rows that it gave
_FILE = TypeAdapter(tuple[str, Entries])


class Worklist:
    """Each computer has its own. Those that share a folder of cases see each other's work on `refresh`."""

    def __init__(self) -> None:
        self._entries: Entries = {}
        with suppress(OSError, ValueError):
            layout, entries = _FILE.validate_json(_index_file().read_bytes())
            self._entries = entries if layout == LAYOUT else {}
        self.rows = _listed(self._entries)

    def refresh(self, progress: Progress = unwatched) -> list[CaseRow]:
        """Reads the folders that have changed. Open cases come first, and then the latest."""
        stamps = dict(_stamped())
        entries = {at: entry for at, entry in self._entries.items() if entry[0] and entry[0] == stamps.get(at)}
        changed = [folder for folder in stamps if folder not in entries]
        for done, folder in enumerate(changed):
            from napari_malaria.cases.worklist.reading import rows_in

            progress(done, len(changed))
            entries[folder] = stamps[folder], rows_in(Path(folder))
        if entries != self._entries:
            self._entries, self.rows = entries, _listed(entries)
            with suppress(OSError), replacing(_index_file(), sync=False) as draft:
                draft.write_text(json.dumps([LAYOUT, entries]))
        return self.rows


def has_cases() -> bool:
    """Without reading them all. Work on the sample makes no case."""
    store = work_store()
    beside = (folder for place in _places() if place != store for folder in _folders_in(place, SUFFIX))
    stored = ((record_in(Path(folder)) or {}).get("source") for folder in _folders_in(store, SUFFIX))
    return any(beside) or any(stored) or any(_folders_in(data_folder() / "patients"))


def _index_file() -> Path:
    return data_folder() / "worklist.json"


def _places() -> list[Path]:
    """The first release remembered only the last slides that were open."""
    recent = (Path(path).parent for path in Preferences.load().recent if Path(path).is_absolute())
    return [place for place in dict.fromkeys([work_store(), *remembered_places(), *recent]) if place != SAMPLES]


def _folders_in(place: Path, suffix: str = "") -> Iterator[str]:
    with suppress(OSError), os.scandir(place) as entries:
        yield from (entry.path for entry in entries if entry.name.endswith(suffix) and entry.is_dir())


def _stamped() -> Iterator[tuple[str, int]]:
    """Every file is put in place by renaming, which changes its folder's date. 0 is for one that is not settled."""
    now = time.time_ns()
    places = {os.path.realpath(place): place for place in reversed(_places())}.values()
    cases = ((folder, ("", "/reports", "/remarks")) for place in places for folder in _folders_in(place, SUFFIX))
    patients = ((folder, ("",)) for folder in _folders_in(data_folder() / "patients"))
    for folder, parts in (*cases, *patients):
        dates = [_date(folder + part) for part in parts]
        yield folder, sum(dates) % 2**62 if abs(now - max(dates)) > SETTLED_NS else 0


def _date(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns  # noqa: PTH116 (making the paths would take longer than this)
    except OSError:
        return 0


def _listed(entries: Entries) -> list[CaseRow]:
    rows = [row for _, some in entries.values() for row in some]
    filed = {key for row in rows if row.folder for key in row.reports}
    store = str(work_store()) + os.sep
    carried_on = {(row.slide, row.fingerprint) for row in rows if row.folder.startswith(store)}

    def is_a_copy(row: CaseRow) -> bool:
        if not row.folder:
            return row.reports[0] in filed
        return not row.folder.startswith(store) and (row.slide, row.fingerprint) in carried_on

    by_name = sorted((row for row in rows if not is_a_copy(row)), key=lambda row: row.slide)
    return sorted(by_name, key=lambda row: (row.state is not CaseState.SIGNED, row.date), reverse=True)
