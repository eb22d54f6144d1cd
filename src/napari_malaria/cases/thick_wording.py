"""The count on an analysed thick film, in words. They never pass a review of candidates off as a search by eye."""

from napari_malaria.cases.counts import Figure
from napari_malaria.cases.thick_count import ThickCount
from napari_malaria.number_text import counted, density


def fields(count: ThickCount) -> str:
    return f"an area of about {count.fields:,} fields" if count.is_scan else counted(count.fields, "field")


def title(count: ThickCount, figure: Figure | None, seen_elsewhere: bool) -> str:
    if figure and figure.value:
        sampled = count.totals.parasites > count.confirmed
        return f"{'About ' * sampled if count.has_estimate else 'At least '}{density(figure.value)} per µL (thick film)"
    if count.confirmed or seen_elsewhere:
        return "Parasites seen; no count"
    if count.totals.gametocytes:
        return "Gametocytes only (thick film)" if count.can_stop else "Gametocytes confirmed"
    if count.left:
        return "None confirmed so far" if count.seen else "Not yet reviewed"
    return "No parasite confirmed (thick film)" if count.can_stop else "No result: too few white cells"


def basis(count: ThickCount) -> str:
    """What the figure rests on."""
    white = f"{counted(count.totals.white_cells, 'white cell')} in {fields(count)}"
    if not count.confirmed:
        return f"{count.seen:,} of {counted(count.candidates, 'candidate')} seen; {white}"
    more = count.totals.parasites - count.confirmed
    return f"{count.confirmed:,} confirmed" + f", and about {more:,} more not shown," * bool(more) + f" against {white}"


def review(count: ThickCount) -> str:
    text = f"The reader saw {count.seen:,} of the machine's {counted(count.candidates, 'candidate')} in {fields(count)}"
    if count.white_cells_seen:
        text += f", and {counted(count.white_cells_seen, 'white cell')}"
    if count.unsure:
        text += f"; unsure of {count.unsure:,}"
    if count.left:
        return f"{text}, and has not finished"
    return text if count.parasite_seen else f"{text}. This was not a full search by eye"


def guide(count: ThickCount) -> str:
    totals = count.totals
    white = f"{totals.white_cells:,} white cells in {fields(count)}"
    if count.checking_white_cells:
        return f"Go on: check {counted(count.left, 'white cell')}. Press K on a wrong one."
    if count.left:
        left = count.left if count.left < 20 else round(count.left, -1)
        return f"Go on: about {left:,} left to decide. Thick film: {white}."
    if totals.enough:
        return f"Review can stop: {white}."
    return f"Add more fields, and Analyse again: {white}, and {totals.white_cells_needed} are needed."
