"""Reads text as Java's SimpleDateFormat does, which several of Flink's functions use.

Numbers may have any length, a field that is too large carries into the next, and the text may go on.
"""

import re
from datetime import date

from rowtide.expressions.dialect import refusal
from rowtide.expressions.expr import Expr, call
from rowtide.expressions.java.zones import Zone
from rowtide.expressions.types import INSTANT, TIMESTAMP
from rowtide.formats.java_dates import MONTHS, WEEKDAYS

_PIECE = re.compile(r"(([A-Za-z])\2*)|'((?:[^']|'')+)'|'(')|(.)", re.DOTALL)
_MILLISECONDS_IN = {"d": 86_400_000, **dict.fromkeys("HkhK", 3_600_000), "m": 60_000, "s": 1000, "S": 1}
_OFFSET = r"Z|(?:GMT|UTC)?[+-]\d\d(?::?\d\d)?|GMT|UTC"
_QUICK = {"yyyy": "%Y", "MM": "%m", "dd": "%d", "HH": "%H", "mm": "%M", "ss": "%S", **{c: c for c in "-/: "}}
_MONTH_NAMES = [name[:3].lower() for name in MONTHS]
_YEARS_AHEAD = 20
"""A year of two digits is taken to be at most so far off."""


def read_clock(text: Expr, pattern: str) -> Expr:
    """The TIMESTAMP that the text shows, or null."""
    return _Reading(pattern).result(text, None)


def read_instant(text: Expr, pattern: str, zone: Zone) -> Expr:
    """In `zone`, unless the text has an offset. Of a time that the clocks show twice, the later."""
    return _Reading(pattern).result(text, zone)


class _Reading:
    def __init__(self, pattern: str) -> None:
        self._pieces, self._names = list(_PIECE.finditer(pattern)), ["whole"]
        self._year, self._month, self._milliseconds = "1970", "1", ["0"]
        self._offset: str | None = None
        self._has_half_days = any(each[2] in ("h", "K") for each in self._pieces)
        following = [*(each[1] for each in self._pieces[1:]), None]
        self._regex = "".join(map(self._form, self._pieces, following))

    def result(self, text: Expr, zone: Zone | None) -> Expr:
        first_day = f"make_timestamp({self._year}, 1, 1, 0, 0, 0) + to_months(CAST({self._month} - 1 AS INT))"
        clock = f"({first_day} + to_microseconds(1000 * ({' + '.join(self._milliseconds)})))"
        if zone and self._offset:
            clock, zone = f"({clock} - to_minutes({self._offset}))", Zone("UTC", 0)
        groups = f"regexp_extract({{0}}, {{1}}, {self._names})"
        found = f"list_transform([{groups}], lambda parts: if(parts['whole'] = '', NULL, try({clock})))[1]"
        if all(each[0] in _QUICK for each in self._pieces) and any(it[0] == "yyyy" for it in self._pieces):
            codes = "".join(_QUICK[each[0]] for each in self._pieces)
            is_regular = f"length({{0}}) = {self._pieces[-1].end()}"
            found = f"coalesce(CASE WHEN {is_regular} THEN try_strptime({{0}}, '{codes}') END, {found})"
        read = call(TIMESTAMP, found, text, f"^({self._regex})")
        if zone is None:
            return read
        if zone.offset is None:
            return call(INSTANT, "timezone({1}, {0})", read, zone.id)
        return call(INSTANT, f"make_timestamptz(epoch_us({zone.utc('{0}')}))", read)

    def _form(self, piece: re.Match[str], following: str | None) -> str:
        """Also notes what the piece adds to the result."""
        field, letter = piece[1], piece[2]
        if not field:
            written = (piece[3] or piece[4] or piece[5]).replace("''", "'")
            return re.sub(r"[!-/:-@\[-^`{-~]", r"\\\g<0>", written)
        self._names.append(f"g{len(self._names)}")
        group = f"parts['{self._names[-1]}']"
        if not _is_number(field):
            return f"[ \t]*({self._words(letter, group)})"
        self._count(field, group)
        is_packed = following is not None and _is_number(following)
        return rf"[ \t]*(\d{{{len(field)}}})" if is_packed else r"[ \t]*(-?\d+)"

    def _count(self, field: str, group: str) -> None:
        letter, number = field[0], f"CAST({group} AS BIGINT)"
        if letter == "y":
            latest = date.today().year + _YEARS_AHEAD
            near = f"if(length({group}) = 2, {latest} - ({latest} - {number}) % 100, {number})"
            self._year = near if len(field) <= 2 else number
        elif letter == "M":
            self._month = number
        else:
            amount = {"d": "({0} - 1)", "h": "if({0} = 12, 0, {0})", "k": "if({0} = 24, 0, {0})"}
            self._milliseconds.append(
                f"{amount.get(letter, '{0}').format(number)} * {_MILLISECONDS_IN[letter]}"
            )

    def _words(self, letter: str, group: str) -> str:
        if letter in "XZz":
            digits = f"rpad(regexp_replace({group}, '\\D', '', 'g'), 4, '0')"
            minutes = f"CAST({digits}[:2] AS INT) * 60 + CAST({digits}[3:] AS INT)"
            self._offset = f"if(contains({group}, '-'), -1, 1) * ({minutes})"
            return _OFFSET
        if letter == "a":
            if self._has_half_days:
                self._milliseconds.append(f"if(upper({group}) = 'PM', {12 * _MILLISECONDS_IN['H']}, 0)")
            return "(?i:AM|PM)"
        if letter == "M":
            self._month = f"list_position({_MONTH_NAMES}, lower({group}[:3]))"
        elif letter != "E":
            hint = "The year is yyyy, and the day of the month dd."
            raise refusal(f"{letter} is not supported in a pattern that reads text.", hint)
        names = MONTHS if letter == "M" else WEEKDAYS
        return f"(?i:{'|'.join(f'{name}|{name[:3]}' for name in names)})"


def _is_number(field: str) -> bool:
    return field[0] in ("y", *_MILLISECONDS_IN) or field in ("M", "MM")
