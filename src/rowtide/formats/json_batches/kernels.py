"""Scans JSON. Each value is scanned within its own bounds, so it never joins a neighbour.

A value is the bytes from its start to its end. A start of -1 stands for a value that is missing.
"""

import numpy as np
from numpy.typing import NDArray

from rowtide.formats.json_batches.steps import after_plain, copy_bytes, int64, little_endian, prefetch
from rowtide.formats.json_batches.tiers import helper, inlined, kernel

Bytes = NDArray[np.uint8]
Places = NDArray[np.int64]
Flags = NDArray[np.bool_]

MAX_DEPTH = 500
_QUOTE, _BACKSLASH, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO = b'"\\,:-+.0'
_OBJECT, _OBJECT_END = b"{}"
_TO_CLOSING = 2  # from { to }, and from [ to ]
_E, _U, _SPACE, _T, _Z = b"eu TZ"
_MOMENT_SIZE = len("1970-01-01 00:00:00")
_DAYS_BEFORE_MONTH = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_DAYS_BEFORE_1970 = 719_162
_ROWS_AHEAD = 16
_EACH_BYTE = 0x01_01_01_01_01_01
_POWERS_OF_TEN = 10 ** np.arange(7)
_ROOM_FOR_A_DIGIT = 2**63 // 10
_TRUE, _FALSE, _NULL, _NAN, _INFINITY, _BOM = (
    int.from_bytes(word, "little")
    for word in (b"true", b"false", b"null", b"NaN", b"Infinity", b"\xef\xbb\xbf")
)
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1 << 20, np.int64)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inlined
def _byte(data: Bytes, at: int, end: int) -> int:
    return int64(data[np.uint64(at)]) if at < end else 0


@inlined
def _look_ahead(data: Bytes, starts: Places, ends: Places, row: int) -> None:
    """A column's values lie far apart, so a loop over them would mostly wait for memory."""
    if row + _ROWS_AHEAD < len(starts):
        prefetch(data, starts[row + _ROWS_AHEAD])
        prefetch(data, ends[row + _ROWS_AHEAD])


@inlined
def _is_space(byte: int) -> bool:
    return byte <= 32 and (byte == 32 or byte == 10 or byte == 13 or byte == 9)


@inlined
def _after_space(data: Bytes, at: int, end: int) -> int:
    while _is_space(_byte(data, at, end)):
        at += 1
    return at


@inlined
def _after_digits(data: Bytes, at: int, end: int) -> int:
    """Like all that follow: -1 if what should be there is not."""
    start = at
    while 0 <= _byte(data, at, end) - _ZERO <= 9:
        at += 1
    return at if at > start else -1


@helper
def _code_unit(data: Bytes, at: int, end: int) -> int:
    """Of the `\\uXXXX` at `at`. Negative if there is none."""
    if at + 6 > end or data[at] != _BACKSLASH or data[at + 1] != _U:
        return -1
    unit = 0
    for i in range(at + 2, at + 6):
        unit = unit * 16 + int64(_HEX[data[i]])
    return unit


@inlined
def _after_string(data: Bytes, at: int, end: int) -> int:
    at = after_plain(data, at + 1, end)
    return at + 1 if _byte(data, at, end) == _QUOTE else _after_escapes(data, at, end)


@helper
def _after_escapes(data: Bytes, at: int, end: int) -> int:
    """The rest of a string, from its first backslash."""
    while at < end:
        if data[np.uint64(at)] == _QUOTE:
            return at + 1
        if not _ESCAPED[_byte(data, at + 1, end)] and _code_unit(data, at, end) < 0:
            return -1
        at = after_plain(data, at + 2, end)
    return -1


@helper
def _after_word(data: Bytes, at: int, end: int) -> int:
    """Python's and JavaScript's words for numbers that are not finite pass too."""
    word = little_endian(data, at, min(8, end - at))
    if word & 0xFFFFFFFF == _NULL or word & 0xFFFFFFFF == _TRUE:
        return at + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return at + 5
    if word & 0xFFFFFF == _NAN:
        return at + 3
    at += _byte(data, at, end) == _MINUS
    return at + 8 if end - at >= 8 and little_endian(data, at, 8) == _INFINITY else -1


@inlined
def _after_scalar(data: Bytes, start: int, end: int) -> int:
    first = _byte(data, start, end)
    if first == _QUOTE:
        return _after_string(data, start, end)
    at = start + (first == _MINUS)
    at = at + 1 if _byte(data, at, end) == _ZERO else _after_digits(data, at, end)
    if at < 0:
        return _after_word(data, start, end)
    if _byte(data, at, end) == _POINT:
        at = _after_digits(data, at + 1, end)
    if at >= 0 and _byte(data, at, end) | 32 == _E:
        sign = _byte(data, at + 1, end)
        at = _after_digits(data, at + 1 + (sign == _PLUS or sign == _MINUS), end)  # noqa: SIM109
    return at


@inlined
def _after_colon(data: Bytes, at: int, end: int) -> int:
    at = _after_space(data, at, end)
    return _after_space(data, at + 1, end) if _byte(data, at, end) == _COLON else -1


@helper
def _after_value(data: Bytes, at: int, end: int, open_marks: Bytes) -> int:
    depth = 0
    while True:
        if depth and open_marks[depth - 1] == _OBJECT:
            at = _after_string(data, at, end) if _byte(data, at, end) == _QUOTE else -1
            at = _after_colon(data, at, end) if at >= 0 else -1
            if at < 0:
                return -1
        first = _byte(data, at, end)
        if first | 32 == _OBJECT:  # or an array
            if depth == len(open_marks):
                return -1
            open_marks[depth] = first
            depth += 1
            at = _after_space(data, at + 1, end)
            if _byte(data, at, end) != first + _TO_CLOSING:
                continue
        else:
            at = _after_scalar(data, at, end)
            if at < 0:
                return -1
        while depth:
            at = _after_space(data, at, end)
            if _byte(data, at, end) != open_marks[depth - 1] + _TO_CLOSING:
                break
            at, depth = at + 1, depth - 1
        if not depth:
            return at
        if _byte(data, at, end) != _COMMA:
            return -1
        at = _after_space(data, at + 1, end)


@helper
def _unescape(data: Bytes, at: int, end: int, out: Bytes, size: int) -> int:
    """Appends the inside of a string to `size` bytes of `out`. -1 for half of a surrogate pair."""
    while at < end:
        stop = after_plain(data, at, end)
        copy_bytes(data, at, stop, out, size)
        at, size = stop, size + stop - at
        if at == end:
            break
        if data[at + 1] != _U:
            out[size] = _ESCAPED[data[at + 1]]
            at, size = at + 2, size + 1
        else:
            code = _code_unit(data, at, end)
            at += 6
            if 0xD800 <= code < 0xE000:
                low = _code_unit(data, at, end)
                if code >= 0xDC00 or not 0xDC00 <= low < 0xE000:
                    return -1
                code, at = 0x10000 + (code - 0xD800 << 10) + low - 0xDC00, at + 6
            more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
            out[size] = (0xFF80 >> more & 0xFF if more else 0) | code >> 6 * more
            for i in range(1, more + 1):
                out[size + i] = 0x80 | code >> 6 * (more - i) & 0x3F
            size += more + 1
    return size


@inlined
def _is_name(data: Bytes, at: int, names: Bytes, start: int, end: int) -> bool:
    while start < end:
        size = min(8, end - start)
        if little_endian(data, at, size) != little_endian(names, start, size):
            return False
        at, start = at + 8, start + 8
    return True


@inlined
def _after_name(data: Bytes, at: int, end: int, names: Bytes, bounds: Places, index: int) -> int:
    """Keys mostly come in the order of the names, and to check a guess is quicker than to scan."""
    if index + 1 >= len(bounds):
        return -1
    start, stop = bounds[np.uint64(index)], bounds[np.uint64(index + 1)]
    closing = at + 1 + stop - start
    is_it = _byte(data, closing, end) == _QUOTE and _is_name(data, at + 1, names, start, stop)
    return closing + 1 if is_it else -1


@inlined
def _name_index(data: Bytes, at: int, end: int, names: Bytes, bounds: Places, likely: int) -> int:
    count = len(bounds) - 1
    for tried in range(likely, likely + count):
        index = tried - count if tried >= count else tried
        start, stop = bounds[np.uint64(index)], bounds[np.uint64(index + 1)]
        if stop - start == end - at and _is_name(data, at, names, start, stop):
            return index
    return -1


@kernel
def trim(data: Bytes, starts: Places, ends: Places) -> None:
    """Drops byte order marks and white space. A value with nothing else is missing."""
    for row in range(len(starts)):
        _look_ahead(data, starts, ends, row)
        start, end = starts[row], ends[row]
        if start >= 0:
            start += 3 if end - start >= 3 and little_endian(data, start, 3) == _BOM else 0
            start = _after_space(data, start, end)
            while end > start and _is_space(int64(data[end - 1])):
                end -= 1
            starts[row], ends[row] = start if start < end else -1, end


@kernel
def check(data: Bytes, starts: Places, ends: Places, open_marks: Bytes, sound: Flags) -> None:
    for row in range(len(starts)):
        if not sound[row]:
            sound[row] = (
                starts[row] < 0 or _after_value(data, starts[row], ends[row], open_marks) == ends[row]
            )


@kernel
def find_members(
    data: Bytes,
    starts: Places,
    ends: Places,
    names: Bytes,
    bounds: Places,
    open_marks: Bytes,
    key: Bytes,
    found: Places,
    firsts: Bytes,
    sound: Flags,
) -> None:
    """Sets `found[name, :, row]` to a start and an end, and `firsts[name, row]` to the byte at that start.

    It marks the sound objects that have members.
    """
    are_plain = after_plain(names, int64(0), len(names)) == len(names)
    for row in range(len(starts)):
        at, end, likely = starts[row], ends[row], int64(0)
        if at < 0 or data[at] != _OBJECT:
            continue
        while True:
            at = _after_space(data, at + 1, end)
            if _byte(data, at, end) != _QUOTE:
                break
            index, key_end = likely, _after_name(data, at, end, names, bounds, likely) if are_plain else -1
            if key_end < 0:
                key_end = _after_string(data, at, end)
                if key_end < 0:
                    break
                index = _name_index(data, at + 1, key_end - 1, names, bounds, likely) if are_plain else -1
                if index < 0:
                    size = _unescape(data, at + 1, key_end - 1, key, int64(0))
                    index = _name_index(key, int64(0), size, names, bounds, likely)
            start = _after_colon(data, key_end, end)
            if start < 0:
                break
            first = _byte(data, start, end)
            if first | 32 == _OBJECT:
                at = _after_value(data, start, end, open_marks)
            else:
                at = _after_scalar(data, start, end)
            if at < 0:
                break
            if index >= 0:
                name = np.uint64(index)
                found[name, 0, row], found[name, 1, row], firsts[name, row] = start, at, first
                likely = index + 1
            at = _after_space(data, at, end)
            if _byte(data, at, end) != _COMMA:
                sound[row] = at == end - 1 and data[at] == _OBJECT_END
                break


@kernel
def find_items(
    data: Bytes, starts: Places, ends: Places, opening: int, open_marks: Bytes, offsets: Places, found: Places
) -> None:
    """Of well-formed arrays, or objects, whose keys and values alternate. With no room, it only counts."""
    count = 0
    for row in range(len(starts)):
        at, end = starts[row], ends[row]
        if at >= 0 and data[at] == opening:
            start = _after_space(data, at + 1, end)
            while start < end - 1:
                at = _after_value(data, start, end, open_marks)
                if at < 0:
                    raise ValueError("not JSON")
                if count < found.shape[1]:
                    found[0, count], found[1, count] = start, at
                count += 1
                start = _after_space(data, _after_space(data, at, end) + 1, end)
        offsets[row + 1] = count


@kernel
def copy_texts(
    data: Bytes, starts: Places, ends: Places, out: Bytes, offsets: NDArray[np.int32], odd: Flags
) -> None:
    """What a string says, and any other value's JSON without white space."""
    size = int64(0)
    for row in range(len(starts)):
        _look_ahead(data, starts, ends, row)
        at, end = starts[row], ends[row]
        if at >= 0 and data[at] == _QUOTE:
            after = _unescape(data, at + 1, end - 1, out, size)
            size, odd[row] = max(size, after), after < 0
        elif at >= 0:
            string_end = at
            for i in range(at, end):
                byte = data[np.uint64(i)]
                if byte == _QUOTE and i >= string_end:
                    string_end = _after_string(data, i, end)
                if byte > 32 or i < string_end:
                    out[np.uint64(size)] = byte
                    size += 1
        offsets[row + 1] = size


@kernel
def read_numbers(data: Bytes, starts: Places, ends: Places, scale: int, out: Places, odd: Flags) -> None:
    """Plain numbers, quoted or not, times 10 ** `scale`. It is odd unless that is whole and fits."""
    for row in range(len(starts)):
        _look_ahead(data, starts, ends, row)
        at, end = starts[row], ends[row]
        if at < 0:
            continue
        if data[at] == _QUOTE:
            at, end = at + 1, end - 1
        negative = _byte(data, at, end) == _MINUS
        at += negative
        value, first, fits = 0, at, True
        while at < end:
            digit = int64(data[np.uint64(at)]) - _ZERO
            if digit < 0 or digit > 9:
                break
            fits &= value < _ROOM_FOR_A_DIGIT
            value, at = value * 10 + digit, at + 1
        fits &= at > first and (at == end or data[at] == _POINT)
        for i in range(at + 1, at + 1 + scale):
            digit = _byte(data, i, end) - _ZERO if i < end else 0
            fits &= 0 <= digit <= 9 and value < _ROOM_FOR_A_DIGIT
            value = value * 10 + digit
        for i in range(at + 1 + scale, end):
            fits &= data[i] == _ZERO
        out[row], odd[row] = (-value if negative else value) if fits else 0, not fits


@inlined
def _digits(data: Bytes, at: int, count: int) -> int:
    """Of up to six bytes, taken as one word. Negative unless all are digits."""
    digits = (little_endian(data, at, count) ^ _EACH_BYTE * _ZERO) << 8 * (6 - count) & _EACH_BYTE * 0xFF
    if (digits | digits + _EACH_BYTE * (0x80 - 10)) & _EACH_BYTE * 0x80:
        return -1
    pairs = digits * 10 + (digits >> 8)
    return (pairs & 0xFF) * 10_000 + (pairs >> 16 & 0xFF) * 100 + (pairs >> 32 & 0xFF)


@inlined
def _day_number(data: Bytes, at: int) -> int:
    """Since the first day of the year 1."""
    year, month, day = _digits(data, at, 4), _digits(data, at + 5, 2), _digits(data, at + 8, 2)
    if year < 1 or month < 1 or month > 12 or data[at + 4] != _MINUS or data[at + 7] != _MINUS:
        return -1
    leap = int64(year % 4 == 0 and (year % 100 != 0 or year % 400 == 0))
    before = int64(_DAYS_BEFORE_MONTH[month - 1]) + leap * (month > 2)
    if day < 1 or before + day > _DAYS_BEFORE_MONTH[month] + leap * (month > 1):
        return -1
    past = year - 1
    return past * 365 + past // 4 - past // 100 + past // 400 + before + day - 1


@inlined
def _second_of_day(data: Bytes, at: int) -> int:
    hour, minute, second = _digits(data, at, 2), _digits(data, at + 3, 2), _digits(data, at + 6, 2)
    is_time = hour | minute | second >= 0 and hour < 24 and minute < 60 and second < 60
    return (hour * 60 + minute) * 60 + second if is_time and data[at + 2] == data[at + 5] == _COLON else -1


@kernel
def read_moments(
    data: Bytes, starts: Places, ends: Places, scale: int, is_utc: bool, out: Places, odd: Flags
) -> None:
    """Strings like `1970-01-01 00:00:00.5`, with `Z` if `is_utc`, as seconds times 10 ** `scale`."""
    for row in range(len(starts)):
        _look_ahead(data, starts, ends, row)
        if starts[row] < 0:
            continue
        at, end, odd[row] = starts[row] + 1, ends[row] - 1 - is_utc, True
        point = at + _MOMENT_SIZE
        if end < point or data[at - 1] != _QUOTE or (is_utc and data[end] != _Z):
            continue
        places = max(end - point - 1, 0)
        if places > scale or (end > point and (data[point] != _POINT or not places)):
            continue
        day, second = _day_number(data, at), _second_of_day(data, at + 11)
        fraction = _digits(data, point + 1, places)
        if day | second | fraction >= 0 and (data[at + 10] == _T or data[at + 10] == _SPACE):
            ticks = (day - _DAYS_BEFORE_1970) * 86_400 + second
            out[row] = ticks * _POWERS_OF_TEN[scale] + fraction * _POWERS_OF_TEN[scale - places]
            odd[row] = False
