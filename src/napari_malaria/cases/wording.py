"""Findings in words: the same in the window, on the command line and on the report."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from napari_malaria.analysis.result import Analysis
from napari_malaria.analysis.wording import machine_figure
from napari_malaria.cases import thick_wording
from napari_malaria.cases.counts import Count, Figure
from napari_malaria.cases.entries import Specimen, ThickFilm
from napari_malaria.cases.findings import ASEXUAL, Coverage, Findings
from napari_malaria.cases.severity import Species, Verdict, is_open
from napari_malaria.cases.thick_count import ThickCount
from napari_malaria.cells import FilmKind, Label, Tally, exact_interval
from napari_malaria.errors import InputError
from napari_malaria.number_text import counted, density, percent
from napari_malaria.review.merged import Merged
from napari_malaria.review.readers import open_marks, readers_of
from napari_malaria.slides import Slide

DISCLAIMER = "napari-malaria supports a reader and is not a certified medical device."
SEVERITY, SCHIZONTS = "Severity", "Schizonts"
RULING_OUT = (
    "This does not rule out malaria. That takes a thick film searched over 100 to 200 fields, and films repeated after "
    "12 to 24 hours, three times in all"
)


class Line(NamedTuple):
    title: str
    text: str
    alert: bool = False

    @property
    def needs_action(self) -> bool:
        """By the ward. Other alerts are about the reading."""
        return self.alert and self.title in (SEVERITY, SCHIZONTS)


def headline(findings: Findings) -> Line:
    """The reader's result in a few words, and what it rests on. Finding nothing is never called negative."""
    count = findings.count
    figure = count.figure
    if findings.film is FilmKind.THICK:
        return _thick_headline(findings)
    if figure is None:
        seen = "Parasites confirmed; no count" if count.parasite_seen else "No count"
        return Line(seen, "No red cells were counted, so there is no parasitaemia to give.", alert=True)
    extent = f" ({findings.coverage.sample or 'partial run'})" * findings.coverage.partial
    cells = counted(count.red_cells, "red cell") + extent
    confirmed = count.confirmed.infected_cells
    if not count.has_estimate:
        title = f"At least {percent(figure.value)}" if confirmed else _nothing_counted(findings)
        return Line(title, f"{confirmed:,} confirmed of {cells}; review is unfinished", alert=True)
    if not figure.value:
        bound = f"{cells} examined; 95% upper bound {percent(figure.high)}"
        return Line(_nothing_counted(findings), bound, alert=bool(count.left or count.unsure))
    more = count.unseen.estimate
    basis = f"{confirmed:,} confirmed" + f", and about {more:,} more not shown," * bool(more) + f" of {cells}"
    interval = f"95% interval {percent(figure.low)} to {percent(figure.high)}"
    return Line("About " * bool(more) + percent(figure.value), f"{interval}; {basis}", alert=bool(count.left))


def _nothing_counted(findings: Findings) -> str:
    count, thick = findings.count, findings.thick_totals
    if count.parasites_outside:
        return "Parasites outside the counted area"
    if thick.parasites:
        return "Parasites on the thick film" if count.left else "Parasites on the thick film only"
    if count.confirmed.gametocytes or thick.gametocytes:
        return "Gametocytes confirmed" if count.left else "Gametocytes only"
    if count.left:
        return "None confirmed so far" if count.decisions else "Not yet reviewed"
    return "No parasite confirmed" if count.unsure else "No parasite found"


def _thick_headline(findings: Findings) -> Line:
    analysed, tally, figure = findings.leading_thick, findings.thick_film, findings.thick_figure
    if analysed:
        title, basis = (
            thick_wording.title(analysed, figure, findings.count.parasite_seen),
            thick_wording.basis(analysed),
        )
    else:
        title = _tally_title(findings)
        basis = f"{counted(tally.parasites, 'parasite')} against {counted(tally.white_cells, 'white cell')}"
    if figure and figure.value and (not analysed or analysed.has_estimate):
        basis = f"95% interval {density(figure.low)} to {density(figure.high)}; {basis}"
    return Line(title, basis, alert=not (findings.can_stop and findings.thick_totals.enough))


def _tally_title(findings: Findings) -> str:
    thick, figure = findings.thick_film, findings.thick_figure
    if figure and figure.value:
        return f"{density(figure.value)} per µL (thick film)"
    if findings.count.parasite_seen or thick.parasites:
        return "Parasites seen; no count"
    if not thick.enough:
        return "Gametocytes seen; no count" if thick.gametocytes else "No result: thick film unfinished"
    return "Gametocytes only (thick film)" if thick.gametocytes else "No parasite found (thick film)"


def guide(findings: Findings) -> str:
    """Whether review can stop, and why."""
    count, thick, analysed = findings.count, findings.thick_film, findings.thick_count
    if analysed and (analysed.left or (count.figure is None and findings.leading_thick)):
        return thick_wording.guide(analysed)
    if count.figure is None:
        if not thick.started:
            return "Analyse the film first, or tally a thick one at the microscope."
        if thick.enough:
            return "Review can stop: enough white cells are counted."
        return f"Go on: {thick.white_cells:,} of {thick.white_cells_needed} white cells are counted."
    if not count.left:
        return "Review can stop: " + (
            "the interval allows for the cells that were not shown." if count.unshown else "every cell is decided."
        )
    left = count.left if count.left < 20 else round(count.left, -1)
    order = "The most suspicious come first." if count.in_order else "These check what the machine ranked lower."
    return f"Go on: about {counted(left, 'cell')} left. {order}"


def missing_note(count: Count) -> str:
    """Stands beside the machine's figure wherever that is printed; empty unless the decisions call for it."""
    if not count.machine_is_missing:
        return ""
    passed = f"it missed {count.missed:,} of the {count.parasites:,} that the reader confirmed"
    return f"The machine is missing parasites on this film: {passed}."


def with_missing_note(slide: Slide, analysis: Analysis) -> Analysis:
    """The analysis, with that note among its warnings if any reader's marks on the slide call for it."""
    with suppress(InputError):  # marks that can't be read are reported where they are needed
        for store in (open_marks(slide, reader) for reader in readers_of(slide)):
            if note := missing_note(Count.of(Merged(slide, analysis, store.marks.values(), store.areas.values()))):
                return replace(analysis, warnings=(*analysis.warnings, note))
    return analysis


def species(names: Sequence[Species]) -> str:
    if not (named := [name.caption for name in names if name is not Species.TO_BE_CONFIRMED]):
        return "To be confirmed" if names else "Not determined"
    if Species.NON_FALCIPARUM in names and len(named) > 1:  # a species that is named says as much already
        named[-1:] = ["a non-falciparum species"] * (named[:-1] == [Species.FALCIPARUM.caption])
    *others, last = named
    return (f"Mixed infection: {', '.join(others)} and {last}" if others else last) + ", to be confirmed" * is_open(
        names
    )


def figure_lines(findings: Findings) -> list[Line]:
    count, lines = findings.count, []
    if count.figure and count.figure.value:
        lines.append(_density(findings, count.figure))
    if findings.verdict:
        lines.append(_severity(findings))
    if (schizonts := count.confirmed.by_label[Label.SCHIZONT]) and (
        Species.FALCIPARUM in findings.species or is_open(findings.species)
    ):
        lines.append(Line(SCHIZONTS, f"{schizonts:,} confirmed: a warning sign in P. falciparum", alert=True))
    if count.figure and count.figure.value:
        lines.append(_cells(findings))
    if findings.thick_count:
        lines += _analysed_thick_film(findings.thick_count, findings.specimen)
    if findings.thick_film.started:
        tally = thick_film(findings.thick_film, findings.specimen)
        lines.append(tally._replace(title="Hand tally") if findings.thick_count else tally)
    if not findings.parasite_seen and (count.figure or findings.film is FilmKind.THICK):
        lines.append(Line("Ruling out", RULING_OUT))
    if count.parasite_seen:
        lines += _stages(count.confirmed)
    if count.machine.red_cells:
        lines += [_review(count), _machine(count)]
    return lines


def _per_microlitre(value: float, low: float, high: float) -> str:
    if not value:
        return f"Under {density(high)} per µL (95% upper bound)"
    return f"{density(value)} per µL ({density(low)} to {density(high)})"


def _blood_count(cells: float, kind: str, measured: bool) -> str:
    return f"{'from the measured' if measured else 'assuming'} {cells:,.0f} {kind} cells per µL"


def _density(findings: Findings, figure: Figure) -> Line:
    specimen = findings.specimen
    figure = figure.times(specimen.red_cells_per_microlitre / 100)
    values = _per_microlitre(*figure) if findings.count.has_estimate else f"At least {density(figure.value)} per µL"
    basis = _blood_count(specimen.red_cells_per_microlitre, "red", specimen.red_cells is not None)
    if findings.film is FilmKind.THICK:  # the result is the thick film's, and this must not read as a second one
        return Line(
            "Thin film", f"{percent(figure.value * 100 / specimen.red_cells_per_microlitre)}, or {values}, {basis}"
        )
    return Line("Parasites", f"{values}, {basis}")


def _severity(findings: Findings) -> Line:
    if (threshold := findings.threshold) is None:
        names = " and ".join(species.caption for species in findings.species)
        return Line(SEVERITY, f"No threshold applies to {names}: it can be severe at any density")
    source = findings.guideline.name if threshold == findings.guideline.falciparum else "WHO, for P. knowlesi"
    source = "the strictest, as the species is open" if is_open(findings.species) else source
    words = f"the threshold for severe malaria ({threshold.words}; {source})"
    if findings.verdict is Verdict.MEETS:
        sure = any(threshold.is_met(figure.low) for figure in findings.percentages)
        return Line(SEVERITY, f"Meets {words}" + ", though the interval reaches under it" * (not sure), alert=True)
    if findings.verdict is Verdict.BELOW:
        return Line(SEVERITY, f"Below {words}; clinical signs count too")
    cause = "the interval reaches over" if findings.can_stop and findings.percentages else "the count may yet reach"
    return Line(SEVERITY, f"Not settled: {cause} {words}", alert=True)


def _cells(findings: Findings) -> Line:
    cells, needed = findings.count.red_cells, findings.cells_needed
    verdict = "enough for a count" if cells >= needed else "too few"
    return Line("Red cells", f"{cells:,} counted: {verdict} ({needed:,} needed)", alert=cells < needed)


def stage_name(label: Label) -> str:
    return {Label.INFECTED: "Stage not given", Label.PARASITE: "On the thick film"}.get(label, f"{label.caption}s")


def _stages(confirmed: Tally) -> list[Line]:
    present = [label for label in ASEXUAL if confirmed.by_label[label]]
    stages = ", ".join(f"{stage_name(label).lower()} {confirmed.by_label[label]:,}" for label in present)
    gametocytes = f"{confirmed.gametocytes:,} confirmed, not in the percentage"
    return [
        *([Line("Stages", f"Confirmed: {stages}")] if stages else []),
        Line("Gametocytes", gametocytes if confirmed.gametocytes else "None confirmed"),
    ]


def _review(count: Count) -> Line:
    text = f"The reader decided {counted(count.decisions, 'cell')}"
    if count.unsure:
        text += f", {count.unsure:,} of them as unsure"
    if count.left:
        return Line("Review", f"{text}, and has not finished", alert=True)
    if not count.unshown:
        return Line("Review", f"{text}: all that were counted")
    text += ": the most suspicious, and others at random"
    if not count.parasite_seen:
        alone = percent(100 * exact_interval(0, max(count.decisions, 1))[1])
        text += f". The upper bound relies on the machine's ranking; these cells alone give {alone}"
    return Line("Review", text)


def _machine(count: Count) -> Line:
    figure = machine_figure(count.machine, count.machine_interval)
    if not count.parasite_seen and count.decisions:  # nobody should read a stage into a false alarm
        calls = count.machine.infected_cells + count.machine.gametocytes
        return Line("Machine", f"{counted(calls, 'suspect')} before review; none confirmed" if calls else "No suspects")
    note = missing_note(count)
    return Line("Machine", f"Before review: {figure}" + f". {note}" * bool(note), alert=bool(note))


def _analysed_thick_film(thick: ThickCount, specimen: Specimen) -> list[Line]:
    totals, white = thick.totals, specimen.white_cells_per_microlitre
    text = (
        thick_wording.basis(thick)
        if thick.confirmed
        else f"No asexual parasite confirmed against {counted(totals.white_cells, 'white cell')}"
    )
    if totals.gametocytes:
        text += f"; {counted(totals.gametocytes, 'gametocyte')} confirmed"
    if thick.ratio and thick.has_estimate:
        basis = _blood_count(white, "white", specimen.white_cells is not None)
        text += f". {_per_microlitre(*thick.ratio.times(white))}, {basis}"
        text += "" if thick.confirmed else ", if the machine's ranking is sound"
    if not totals.enough:
        text += f". Too few white cells ({totals.white_cells_needed} needed)"
    return [
        Line("Thick film", text, not totals.enough),
        Line("Candidates", thick_wording.review(thick), bool(thick.left)),
    ]


def thick_film(thick: ThickFilm, specimen: Specimen) -> Line:
    text = f"{counted(thick.parasites, 'parasite')} against {counted(thick.white_cells, 'white cell')}"
    if thick.gametocytes:
        text += f", and {counted(thick.gametocytes, 'gametocyte')}"
    if values := thick.per_microlitre(specimen.white_cells_per_microlitre):
        basis = _blood_count(specimen.white_cells_per_microlitre, "white", specimen.white_cells is not None)
        text += f". {_per_microlitre(*values)}, {basis}"
    if not thick.enough:
        text += f". {'Too' if values else 'No result: too'} few white cells ({thick.white_cells_needed} needed)"
    return Line("Thick film", text, alert=not thick.enough)


def quality_notes(findings: Findings) -> list[str]:
    coverage, count = findings.coverage, findings.count
    notes = []
    if not coverage.method and count.red_cells:
        notes.append("The slide was not analysed: only cells that the reader marked are counted.")
    notes += _coverage_notes(coverage)
    if count.parasites_outside:
        notes.append(f"Confirmed outside the counted area: {counted(count.parasites_outside, 'parasite')}.")
    if thick := findings.thick_coverage:
        notes += [f"Thick film. {note}" for note in (*_coverage_notes(thick), *thick.warnings)]
    return [*notes, *coverage.warnings]


def _coverage_notes(coverage: Coverage) -> list[str]:
    notes = []
    if coverage.sample:
        notes.append(f"The count is of {coverage.sample}. Its interval allows for differences between the parts.")
    elif not coverage.finished:
        notes.append("Partial run: the analysis did not finish.")
    if coverage.region_only:
        notes.append("Partial run: only a region of the slide was analysed.")
    if coverage.cells_left_out:
        notes.append(f"Not counted, in areas that are left out: {counted(coverage.cells_left_out, 'cell')}.")
    if coverage.cells_left_out_by_reader:
        notes.append(f"The reader's regions leave out {counted(coverage.cells_left_out_by_reader, 'cell')}.")
    return notes


def as_text(findings: Findings) -> str:
    result = headline(findings)
    return table_of(
        Line("Reader", f"{result.title} ({result.text})"),
        *([Line("Species", species(findings.species))] if findings.species else []),
        *figure_lines(findings),
        *(Line("Note", note) for note in quality_notes(findings)),
    )


def table_of(*lines: Line) -> str:
    return "\n".join(f"{line.title + ':':<13}{line.text}" for line in lines)
