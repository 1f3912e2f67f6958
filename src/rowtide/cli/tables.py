"""Plain text tables, which read the same on a terminal and in a pipe."""

from collections.abc import Container, Mapping, Sequence

from rich.cells import cell_len

# A value must not be able to move the cursor or break a row.
_ESCAPES = {code: repr(chr(code))[1:-1] for code in (*range(0x20), *range(0x7F, 0xA0))}


def format_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numbers: Container[int] = ()
) -> list[str]:
    """The lines of a table. The columns in `numbers` are aligned to the right."""
    lines = [[cell.translate(_ESCAPES) for cell in row] for row in (header, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(cell: str, column: int) -> str:
        padding = " " * (widths[column] - cell_len(cell))
        return padding + cell if column in numbers else cell + padding

    return ["  ".join(pad(cell, column) for column, cell in enumerate(line)).rstrip() for line in lines]


def format_operators(counts: Mapping[str, Mapping[str, int]]) -> list[str]:
    """From `SavedOperator.counts`, by operator. It begins with an empty line, unless there is none."""
    rows = [(name, f"{each['rows']:,}", f"{each['late']:,}") for name, each in counts.items()]
    return (
        ["", *format_table(("Operator", "Rows in state", "Late rows"), rows, numbers=(1, 2))] if rows else []
    )


def format_lag(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
