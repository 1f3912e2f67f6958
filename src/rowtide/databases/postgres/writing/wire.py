"""Simple queries and COPY. The driver would use the extended protocol, which not all relatives have."""

from collections.abc import Iterable

from rowtide.core.errors import RowtideError, SetupError, TransientError
from rowtide.databases.postgres.connection import Connection, server_error
from rowtide.databases.writing.targets import RejectedError


def send(connection: Connection, sql: str, copied: Iterable[memoryview] = ()) -> int:
    """Returns how many rows the statement wrote."""
    count, error = 0, None
    with connection.translating_errors():
        _write(connection, b"Q", sql.encode() + b"\0")
        while (header := _read(connection, 5))[:1] != b"Z":
            body = _read(connection, int.from_bytes(header[1:]) - 4)
            if header[:1] == b"E":
                error = _error(body, connection)
            elif header[:1] == b"C" and (last := body[:-1].split()[-1]).isdigit():
                count = int(last)
            elif header[:1] == b"G":
                for piece in copied:
                    _write(connection, b"d", piece)
                _write(connection, b"c", b"")
        _read(connection, 1)
    if error:
        raise error
    return count


def _write(connection: Connection, letter: bytes, body: bytes | memoryview) -> None:
    connection.socket.sendall(letter + (len(body) + 4).to_bytes(4) + body)


def _read(connection: Connection, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.socket.recv(size - len(data))):
            raise ConnectionError("the server closed the connection")
        data += more
    return data


def _error(body: bytes, connection: Connection) -> RowtideError:
    fields = {field[0]: field[1:] for field in body.decode(errors="replace").split("\0") if field}
    state, text = fields.get("C", ""), fields.get("M", "")
    if state == "25006" or (state == "23505" and fields.get("s") == "pg_catalog"):
        # A server that has just become a standby, or two jobs that create one schema at once.
        return TransientError(f"PostgreSQL at {connection.address} cannot write now: {text}.")
    if state.startswith(("22", "23", "54000", "P0001")):
        return RejectedError(text, fields.get("c"))
    if state == "42501":
        fix = "The account needs USAGE and CREATE on the schema, TEMPORARY on the database, and to write."
        return SetupError(f"PostgreSQL at {connection.address} answered: {text}.", fix, code="server")
    return server_error(fields, connection.address)
