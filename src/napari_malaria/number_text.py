"""Numbers and times as a report prints them."""

import math
from datetime import datetime


def significant(value: float, digits: int) -> str:
    """Never in powers of ten, and never a zero for what is not zero."""
    if not value:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def percent(value: float) -> str:
    return (f"{value:.1f}".replace("100.0", "100") if value >= 0.995 else significant(value, 2)) + "%"


def density(value: float) -> str:
    """As 48, 128, 1,300, 17,000 or 104,000."""
    return significant(value, 3 if 100 <= value < 1000 or value >= 100_000 else 2)


def local_time(time: datetime) -> str:
    """By this computer's clock, wherever the time was taken."""
    return f"{time.astimezone():%Y-%m-%d %H:%M}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
