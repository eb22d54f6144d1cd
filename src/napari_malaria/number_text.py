"""Numbers as a report prints them."""

import math


def significant(value: float, digits: int) -> str:
    """Never in powers of ten, and never a zero for what is not zero."""
    if not value:
        return "0"
    decimals = digits - 1 - math.floor(math.log10(value))
    return f"{round(value, decimals):,.{max(decimals, 0)}f}"


def percent(value: float) -> str:
    return significant(value, 3 if value >= 1 else 2) + "%"


def density(value: float) -> str:
    return significant(value, 3 if value >= 100 else 2)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
