"""The shapes of windows. All lengths are in milliseconds."""

from dataclasses import dataclass

from rowtide.core.errors import JobError

WINDOW_COLUMNS = ("window_start", "window_end", "window_time")


@dataclass(frozen=True)
class Tumble:
    size: int
    offset: int = 0

    def __post_init__(self) -> None:
        _require_positive("TUMBLE", size=self.size)


@dataclass(frozen=True)
class Hop:
    slide: int
    size: int
    offset: int = 0

    def __post_init__(self) -> None:
        _require_positive("HOP", slide=self.slide, size=self.size)


@dataclass(frozen=True)
class Cumulate:
    step: int
    size: int
    offset: int = 0

    def __post_init__(self) -> None:
        _require_positive("CUMULATE", step=self.step, size=self.size)
        if self.size % self.step:
            raise JobError(
                f"The size of CUMULATE, {self.size} ms, is not a multiple of its step, {self.step} ms.",
                "The step comes first: CUMULATE(TABLE t, DESCRIPTOR(ts), step, size).",
            )


@dataclass(frozen=True)
class Session:
    gap: int

    def __post_init__(self) -> None:
        _require_positive("SESSION", gap=self.gap)


Aligned = Tumble | Hop | Cumulate
"""Those whose bounds do not depend on other rows."""
Shape = Aligned | Session


def _require_positive(function: str, **lengths: int) -> None:
    for name, length in lengths.items():
        if length <= 0:
            raise JobError(f"The {name} of {function} is {length} ms.", "Give an interval above zero.")
