"""Whether a column's dates put the day, the month or the year first."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from ...text.times import DAY, ORDERS, midnight, month_number
from ..options import FileError

_DATES_JUDGED = 400  # more than a year of days
_CLEAR_LEAD = 5  # rows that only the best order can read, after which the rest of the column is not needed


def find_orders(dates: Iterable[str], heading: str, *, within_days: bool) -> tuple[str, ...]:
    """The orders that the column allows. If there are several, they agree on every date seen.

    `within_days` says that rows come more often than daily, so that one date should be followed by the next.
    """
    seen: dict[str, None] = {}
    failures = Counter(dict.fromkeys(ORDERS.values(), 0))
    for text in dates:
        seen[text] = None
        failures.update(order for order in ORDERS.values() if midnight(text, order) is None)
        fewest, second, _ = sorted(failures.values())
        if second - fewest >= _CLEAR_LEAD or len(seen) >= _DATES_JUDGED or not needs_order(next(iter(seen))):
            break
    orders = [order for order, count in failures.items() if count == min(failures.values())]
    readings = {order: [day for text in seen if (day := midnight(text, order)) is not None] for order in orders}
    if len({tuple(days) for days in readings.values()}) == 1:
        return tuple(orders)

    pattern = re.search(r"\b(d)d?\W(m)m?\W(y)y|\b(m)m?\W(d)d?\W(y)y|\b(y)y\W(m)m\W(d)d", heading.lower())
    if pattern and (stated := "".join(pattern.groups(""))) in orders:
        return (stated,)

    # The wrong order turns a steady run of dates into leaps.
    leaps = {order: _unsteadiness(days, within_days) for order, days in readings.items()}
    steady = [order for order in orders if leaps[order] <= 3 * min(leaps.values())]
    example = next(text for text in seen if len({midnight(text, order) for order in orders}) > 1).strip(" ,T")
    if "-" not in example and len(steady) > 1:
        steady = [order for order in steady if order != "ymd"]
    if "." in example and "dmy" in steady:  # nobody puts the month first between dots
        return ("dmy",)
    if len({tuple(readings[order]) for order in steady}) > 1:
        raise ambiguous(example, steady)
    return tuple(steady)


def check_year(dates: list[str], *, within_days: bool) -> None:
    """ "Mar 05" is March 2005 only in a column that steps from month to month."""
    short = [re.fullmatch(r"(\w{3,9})\W+\d\d|\d\d\W(\w{3,9})", date.strip()) for date in dict.fromkeys(dates)]
    months = [month for match in short if match and (month := month_number(match[1] or match[2]))]
    stays = sum(before == after for before, after in pairwise(months))
    if 2 * len(months) > len(short) and (within_days or 2 * stays > len(months)):
        raise FileError(
            f"dates like {dates[0].strip()} have no year: give their strptime format, "
            "as in `--time-format '%b %d %H:%M:%S'`, or `--time none`"
        )


def needs_order(text: str) -> bool:
    """Whether a date is of three numbers, and does not start with a full year."""
    numbers = "".join(character if character.isdigit() else " " for character in text).split()
    return len(numbers) == 3 and len(numbers[0]) <= 2


def ambiguous(example: str, orders: Iterable[str]) -> FileError:
    flags = " or ".join(f"`--time-format {name}`" for name, order in ORDERS.items() if order in orders)
    return FileError(f"dates like {example} can be read in more than one way: give {flags}")


def _unsteadiness(days: list[int], within_days: bool) -> float:
    """The longest step between dates, over the step to expect."""
    steps = [abs(after - before) for before, after in pairwise(days) if after != before] or [DAY]
    if within_days:
        return max(steps) / DAY if min(steps) == DAY else math.inf
    return max(steps) / min(steps)
