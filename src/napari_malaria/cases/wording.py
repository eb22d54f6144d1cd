"""Findings in words: the same in the window, on the command line and on the report."""

from typing import NamedTuple

from napari_malaria.cases.counts import Figure
from napari_malaria.cases.details import Specimen, ThickFilm
from napari_malaria.cases.findings import ASEXUAL, Findings
from napari_malaria.cells import Label, Tally
from napari_malaria.number_text import counted, density, percent

DISCLAIMER = "napari-malaria supports a reader and is not a certified medical device."
SEVERITY = "Severity"


class Line(NamedTuple):
    title: str
    text: str
    alert: bool = False


def headline(findings: Findings) -> Line:
    """The reader's result in a few words, and what it rests on. Finding nothing is never called negative."""
    count, thick = findings.count, findings.thick_film
    figure = count.figure
    if figure is None:
        if thick.white_cells:
            return Line(_thick_headline(findings), "No red cells were counted on the thin film.")
        seen = "Parasites confirmed; no count" if count.parasite_seen else "No count"
        return Line(seen, "No red cells were counted, so there is no parasitaemia to give.", alert=True)
    cells = counted(count.red_cells, "red cell")
    partial = " (partial run)" if findings.coverage.partial else ""
    if not figure.percent:
        bound = f"{cells} examined{partial}; 95% upper bound {percent(figure.high)}"
        return Line(_nothing_counted(findings), bound, alert=bool(count.unreviewed or count.unsure))
    if count.sampled:
        return Line(f"About {percent(figure.percent)}", f"{_interval(figure)}; estimated over {cells}{partial}")
    basis = f"{_interval(figure)}; {count.confirmed.infected_cells:,} confirmed of {cells}{partial}"
    return Line(("At least " if count.is_minimum else "") + percent(figure.percent), basis)


def _nothing_counted(findings: Findings) -> str:
    count, thick = findings.count, findings.thick_film
    if count.confirmed.infected_cells or count.parasites_outside:
        return "Parasites confirmed, too few to estimate" if count.sampled else "Parasites outside the counted area"
    if thick.parasites:
        return "Parasites on the thick film only"
    if count.confirmed.gametocytes or thick.gametocytes:
        return "Gametocytes confirmed" if count.unreviewed else "Gametocytes only"
    if count.unreviewed:
        return f"{counted(count.unreviewed, 'suspect')} to review"
    return "No parasite confirmed" if count.unsure else "No parasite found"


def _thick_headline(findings: Findings) -> str:
    thick = findings.thick_film
    if thick.parasites and (values := thick.per_microlitre(findings.specimen.white_cells_per_microlitre)):
        return f"{density(values[0])} per µL (thick film)"
    if findings.count.parasite_seen:
        return "Parasites confirmed; no count"
    return "Gametocytes only (thick film)" if thick.gametocytes else "No parasite found (thick film)"


def species(findings: Findings) -> str:
    *others, last = [species.caption for species in findings.species] or ["Not determined"]
    return f"Mixed infection: {', '.join(others)} and {last}" if others else last


def figure_lines(findings: Findings) -> list[Line]:
    lines = []
    if figure := findings.count.figure:
        severity = [_severity(findings, figure)] if findings.count.span.most else []
        lines += [_density(findings, figure), *severity, _cells(findings)]
    if findings.count.figure or findings.count.parasite_seen:
        lines += _stages(findings.count.confirmed)
    if machine := findings.count.machine_figure:
        lines += [_review(findings), _machine(findings.count.machine, machine)]
    if findings.thick_film.started:
        lines.append(thick_film(findings.thick_film, findings.specimen))
    return lines


def _interval(figure: Figure) -> str:
    return f"95% interval {percent(figure.low)} to {percent(figure.high)}"


def _per_microlitre(value: float, low: float, high: float) -> str:
    if not value:
        return f"Under {density(high)} per µL (95% upper bound)"
    return f"{density(value)} per µL ({density(low)} to {density(high)})"


def _blood_count(cells: float, kind: str, measured: bool) -> str:
    return f"{'from the measured' if measured else 'assuming'} {cells:,.0f} {kind} cells per µL"


def _density(findings: Findings, figure: Figure) -> Line:
    specimen = findings.specimen
    values = _per_microlitre(*figure.per_microlitre(specimen.red_cells_per_microlitre))
    basis = _blood_count(specimen.red_cells_per_microlitre, "red", specimen.red_cells is not None)
    least = "At least " if findings.count.is_minimum and figure.percent else ""
    return Line("Parasites", f"{least}{values}, {basis}")


def _severity(findings: Findings, figure: Figure) -> Line:
    guideline = findings.guideline
    threshold = f"the threshold for severe malaria ({guideline.threshold})"
    if guideline.is_severe(figure.percent):
        doubt = "" if guideline.is_severe(figure.low) else ", though the interval reaches below it"
        return Line(SEVERITY, f"Meets {threshold}{doubt}", alert=True)
    if guideline.is_severe(figure.high):
        verdict = "Below, but" if findings.severity_settled else "Not settled:"
        return Line(SEVERITY, f"{verdict} the interval reaches {threshold}", alert=True)
    return Line(SEVERITY, f"Below {threshold}; clinical signs count too")


def _cells(findings: Findings) -> Line:
    cells, needed = findings.count.red_cells, findings.cells_needed
    verdict = "enough" if cells >= needed else "too few"
    return Line("Red cells", f"{cells:,} counted: {verdict} ({needed:,} needed)", alert=cells < needed)


def stage_name(label: Label) -> str:
    return "Stage not given" if label is Label.INFECTED else f"{label.caption}s"


def _by_stage(tally: Tally) -> str:
    present = [label for label in ASEXUAL if tally.by_label[label]]
    return ", ".join(f"{stage_name(label).lower()} {tally.by_label[label]:,}" for label in present)


def _stages(confirmed: Tally) -> list[Line]:
    gametocytes = f"{confirmed.gametocytes:,} confirmed, not in the percentage"
    return [
        *([Line("Stages", f"Confirmed: {_by_stage(confirmed)}")] if confirmed.infected_cells else []),
        Line("Gametocytes", gametocytes if confirmed.gametocytes else "None confirmed"),
    ]


def _review(findings: Findings) -> Line:
    count = findings.count
    suspects = count.machine.infected_cells + count.machine.gametocytes
    text = f"{suspects - count.unreviewed:,} of {counted(suspects, 'suspect')} reviewed" if suspects else "No suspects"
    if count.unreviewed:
        text += f", {count.unreviewed:,} unreviewed"
    if count.unsure:
        text += f"; {count.unsure:,} marked unsure"
    if sample := count.sampled:
        text += f". In a random sample of {sample.checked:,} from {sample.pool:,}, {sample.infected:,} were infected"
    return Line("Review", text, alert=count.is_minimum)


def _machine(tally: Tally, figure: Figure) -> Line:
    text = f"{percent(figure.percent)} ({percent(figure.low)} to {percent(figure.high)})"
    text += f", {tally.infected_cells:,} of {tally.red_cells:,} before review"
    stages = [_by_stage(tally), f"gametocytes apart {tally.gametocytes:,}" if tally.gametocytes else ""]
    return Line("Machine", "; ".join([text, *filter(None, stages)]))


def thick_film(thick: ThickFilm, specimen: Specimen) -> Line:
    text = f"{counted(thick.parasites, 'parasite')} against {counted(thick.white_cells, 'white cell')}"
    if thick.gametocytes:
        text += f", and {counted(thick.gametocytes, 'gametocyte')}"
    if values := thick.per_microlitre(specimen.white_cells_per_microlitre):
        basis = _blood_count(specimen.white_cells_per_microlitre, "white", specimen.white_cells is not None)
        text += f". {_per_microlitre(*values)}, {basis}"
    too_few = not thick.enough
    return Line("Thick film", text + f". Too few white cells ({thick.white_cells_needed} needed)" * too_few, too_few)


def quality_notes(findings: Findings) -> list[str]:
    coverage, count = findings.coverage, findings.count
    notes = []
    if not coverage.method and count.red_cells:
        notes.append("The slide was not analysed: only cells that the reader marked are counted.")
    if not coverage.finished:
        notes.append("Partial run: the analysis did not finish.")
    if coverage.region_only:
        notes.append("Partial run: only a region of the slide was analysed.")
    if coverage.cells_left_out:
        notes.append(f"Not counted, in areas that are left out: {counted(coverage.cells_left_out, 'cell')}.")
    if coverage.cells_left_out_by_reader:
        notes.append(f"The reader's regions leave out {counted(coverage.cells_left_out_by_reader, 'cell')}.")
    if count.parasites_outside:
        notes.append(f"Confirmed outside the counted area: {counted(count.parasites_outside, 'parasite')}.")
    return [*notes, *coverage.warnings]


def as_text(findings: Findings) -> str:
    result = headline(findings)
    lines = [
        Line("Reader", f"{result.title} ({result.text})"),
        *([Line("Species", species(findings))] if findings.species else []),
        *figure_lines(findings),
        *(Line("Note", note) for note in quality_notes(findings)),
    ]
    return "\n".join(f"{line.title + ':':<13}{line.text}" for line in lines)


def short_density(findings: Findings) -> str:
    """Parasites per microlitre for a table: from the thin film, unless only the thick film has something to say."""
    figure, specimen = findings.count.figure, findings.specimen
    thin = figure and figure.per_microlitre(specimen.red_cells_per_microlitre)
    thick = findings.thick_film.per_microlitre(specimen.white_cells_per_microlitre)
    values, film = (thick, " (thick film)") if thick and not (thin and thin[0]) else (thin, "")
    if not values:
        return ""
    return (density(values[0]) if values[0] else f"under {density(values[2])}") + film
