"""Options that are a number with a unit, as Flink writes them: `5 min`, `2mb`."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

_SECONDS = {
    **dict.fromkeys(("ns", "nano", "nanos", "nanosecond", "nanoseconds"), 1e-9),
    **dict.fromkeys(("µs", "us", "micro", "micros", "microsecond", "microseconds"), 1e-6),
    **dict.fromkeys(("", "ms", "milli", "millis", "millisecond", "milliseconds"), 1e-3),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), 86400),
}
_BYTES = {
    **dict.fromkeys(("", "b", "bytes"), 1),
    **dict.fromkeys(("k", "kb", "kibibytes"), 1 << 10),
    **dict.fromkeys(("m", "mb", "mebibytes"), 1 << 20),
    **dict.fromkeys(("g", "gb", "gibibytes"), 1 << 30),
    **dict.fromkeys(("t", "tb", "tebibytes"), 1 << 40),
}


def _amount(units: Mapping[str, float], examples: str, value: Any) -> float:
    written = re.fullmatch(r"(\d+)\s*(\D*)", str(value).strip().lower())
    if not written or written[2] not in units:
        raise ValueError(f"it should be a whole number and a unit, such as {examples}")
    return int(written[1]) * units[written[2]]


def _seconds(value: Any) -> float:
    return 0 if re.fullmatch(r"-\d+", str(value)) else _amount(_SECONDS, "500 ms or 5 min", value)


Duration = Annotated[float, BeforeValidator(_seconds), Field(validate_default=True)]
"""In seconds. A bare number is milliseconds, in a default too. A negative one, SeaTunnel's "never", is 0."""
Size = Annotated[int, BeforeValidator(partial(_amount, _BYTES, "512kb or 2mb"))]
"""In bytes."""


def spoken(milliseconds: float) -> str:
    """A length of time, for a message."""
    for unit, length in (("h", 3_600_000), ("min", 60_000)):
        if milliseconds and milliseconds % length == 0:
            return f"{milliseconds // length:.0f} {unit}"
    return f"{milliseconds / 1000:.10g} s" if abs(milliseconds) >= 1000 else f"{milliseconds:g} ms"
