"""How often the reader's 95% interval holds the truth, and how much review the stopping guide asks for."""

from pathlib import Path

from benchmarks.measure import Row
from napari_malaria.cases.simulation import Scenario, simulate

PATIENTS = 5000
SCENARIOS = (
    Scenario(5_000, 0.1, 0.001),
    Scenario(5_000, 1, 0.004),
    Scenario(20_000, 2, 0.02),
    Scenario(20_000, 5, 0.002),
    Scenario(20_000, 10, 0.05, reviewed_first=100),
    Scenario(20_000, 30, 0),
    Scenario(100_000, 4, 0.01, reviewed_first=300),
)


def run(scratch: Path) -> list[Row]:
    rows = []
    for scenario in SCENARIOS:
        trial = simulate(scenario, PATIENTS)
        what = (
            f"{scenario.percent}% of {scenario.cells:,} cells, {1000 * scenario.false_alarms:g} false alarms per 1,000"
        )
        rows.append(Row(what, f"{trial.covered:.1%} covered; {trial.reviewed:,.0f} of {trial.suspects:,.0f} reviewed"))
    return rows
