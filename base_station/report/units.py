"""Numbers as people read them. A missing number is a dash, never a zero."""

import math
from datetime import date, datetime

MISSING = "\N{EN DASH}"
_SPACE = "\N{NO-BREAK SPACE}"


def number(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:,.0f}" if abs(value) >= 10 or value == int(value) else f"{value:.1f}"


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    if 0 < share < 0.005 or 0.995 <= share < 1 - 1e-9:
        return "<1%" if share < 0.5 else ">99%"
    return f"{share:.0%}"


def hertz(value: float | None) -> str:
    return MISSING if value is None else f"{value:,.0f}{_SPACE}Hz"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return MISSING
    minutes, rest = divmod(round(seconds), 60)
    if 0 < seconds < 0.9995:
        text = f"{seconds * 1000:.0f} ms"
    elif not minutes:
        text = f"{number(round(seconds, 1))} s"
    elif minutes >= 100 * 60:
        text = f"{seconds / 3600:,.0f} h"
    elif minutes < 10:
        text = f"{minutes} min" + (f" {rest} s" if rest else "")
    else:
        hours, minutes = divmod(round(seconds / 60), 60)
        text = " ".join(
            f"{count} {unit}" for count, unit in ((hours, "h"), (minutes, "min")) if count
        )
    return text.replace(" ", _SPACE)


def brief_duration(seconds: float) -> str:
    """For narrow columns."""
    return f"{seconds / 3600:.1f}{_SPACE}h" if seconds >= 3600 else duration(seconds)


def duration_range(least_s: float, most_s: float) -> str:
    """Rounded outwards to tenths of an hour, so that it stays true."""
    if most_s - least_s < 1:
        return brief_duration(most_s) if most_s else MISSING
    least_h, most_h = math.floor(least_s / 360) / 10, math.ceil(most_s / 360) / 10
    return f"{least_h:g} to{_SPACE}{most_h:g}{_SPACE}h"


def offset(seconds: float) -> str:
    """A place in a file, as a player shows it."""
    minutes, hundredths = divmod(round(seconds * 100), 6000)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else f"{minutes}") + f":{hundredths / 100:05.2f}"


def day_and_month(day: date) -> str:
    return f"{day.day} {day:%b}"


def brief_day(day: date) -> str:
    return f"{day:%a} {day_and_month(day)}"


def brief_moment(when: datetime) -> str:
    return f"{brief_day(when)}, {when:%H:%M}"


def moment(when: datetime | None) -> str:
    return MISSING if when is None else f"{brief_day(when)} {when:%Y, %H:%M %Z}"


def time_range(start: datetime, end: datetime) -> str:
    if (start.date(), start.tzname()) == (end.date(), end.tzname()):
        return f"{brief_day(start)} {start:%Y, %H:%M} to {end:%H:%M %Z}"
    return f"{moment(start)} to {moment(end)}"
