"""Sets cells aside by patient, so that no model is judged on a patient whom it has seen."""

from collections.abc import Sequence

import numpy as np

from napari_malaria.cells import is_infected
from napari_malaria.errors import InputError

FEWEST_OF_A_CLASS = 10
_TRIES = 200


def check_classes(labels: np.ndarray) -> None:
    infected = int(is_infected(labels).sum())
    others, need = len(labels) - infected, f"Training needs {FEWEST_OF_A_CLASS} or more of each class."
    if len(labels) and not (infected and others):
        raise InputError(f"All {len(labels)} cells are {'infected' if infected else 'uninfected'}. {need}")
    if min(infected, others) < FEWEST_OF_A_CLASS:
        raise InputError(f"Too few cells: {infected} infected and {others} uninfected. {need}")


def folds_of(
    patients: np.ndarray, units: np.ndarray, infected: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, bool]:
    """Each row's fold, and whether patients stay whole. Else `units` do. The infected rows are dealt evenly."""
    by_patient = len(set(patients[infected])) >= count
    group = np.unique(patients if by_patient else units, return_inverse=True)[1]
    order = np.random.default_rng(seed).permutation(group.max() + 1)
    order = order[np.argsort(-np.bincount(group, infected)[order], kind="stable")]
    if len(order) < count:
        raise InputError(f"The marks lie too close together. Training needs them in {count} fields or more.")
    return (order.argsort() % count)[group], by_patient


def held_out(patients: Sequence[str], share: float = 0.2, seed: int = 0) -> np.ndarray:
    """Which rows to keep out of training: all those of about `share` of the patients."""
    names = np.random.default_rng(seed).permutation(sorted(set(patients)))
    return np.isin(patients, names[: max(round(len(names) * share), 1)])


def aside_by_patient(patients: Sequence[str], classes: np.ndarray, share: float, seed: int) -> np.ndarray | None:
    """Rows that are whole patients, and as near to `share` of each class as can be found.

    None where no choice of patients leaves every class on both sides.
    """
    names, patient = np.unique(patients, return_inverse=True)
    counts = np.array([np.bincount(patient[classes == one], minlength=len(names)) for one in np.unique(classes)])
    best, least_error = None, np.inf
    for attempt in range(_TRIES):
        # Patients differ much in size, so their number is varied as well as their choice.
        chosen = held_out(names.tolist(), share * (1, 0.5, 1.5, 2)[attempt % 4], seed * _TRIES + attempt)
        shares = counts[:, chosen].sum(axis=1) / counts.sum(axis=1)
        if shares.min() > 0 and shares.max() < 1 and (error := np.abs(np.log(shares / share)).max()) < least_error:
            best, least_error = chosen[patient], error
    return best


def aside_by_cell(classes: np.ndarray, share: float, seed: int) -> np.ndarray:
    """That share of each class, at random."""
    rng, aside = np.random.default_rng(seed), np.zeros(len(classes), bool)
    for one in np.unique(classes):
        rows = np.flatnonzero(classes == one)
        aside[rng.choice(rows, max(round(share * len(rows)), 1), replace=False)] = True
    return aside


def set_aside(patients: Sequence[str], classes: np.ndarray, share: float, seed: int) -> tuple[np.ndarray, bool]:
    """By patient where that can be done, else by cell; and whether it was by patient."""
    aside = aside_by_patient(patients, classes, share, seed)
    return (aside_by_cell(classes, share, seed), False) if aside is None else (aside, True)
