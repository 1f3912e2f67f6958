"""The few calls of Confluent's Schema Registry API that reading and writing need."""

import json
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from rowtide.core import secrets
from rowtide.core.errors import DataError, SetupError, TransientError
from rowtide.formats.avro.schemas import Node, SchemaError, parse
from rowtide.storage.http import HttpClient

_MEDIA_TYPE = "application/vnd.schemaregistry.v1+json"
_HEADERS = {"Content-Type": _MEDIA_TYPE, "Accept": f"{_MEDIA_TYPE}, application/json"}
_NOT_FOUND = (40401, 40402, 40403)
"""The error codes for a subject, a version and a schema. Any other 404 comes of a wrong URL."""
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_REFUSALS = (HTTPStatus.CONFLICT, HTTPStatus.UNPROCESSABLE_ENTITY)
_LONGEST_REASON = 4000


class Registry:
    def __init__(self, client: HttpClient) -> None:
        self._client = client

    def schema(self, schema_id: int) -> Node:
        """Raises `SchemaError` if there is no Avro schema of this id."""
        if found := self._call(f"/schemas/ids/{schema_id}", "schema"):
            return self._parsed(found)
        raise SchemaError("the registry does not know it")

    def latest(self, subject: str) -> Node | None:
        found = self._version(subject, "latest")
        return self._parsed(found) if found else None

    def register(self, subject: str, schema: str) -> int:
        """Harmless to repeat. Raises `DataError` with the registry's reason if it refuses the schema."""
        if found := self._call(f"{_path(subject)}/versions", "id", schema):
            return int(found["id"])
        raise SetupError(f'The schema registry cannot find the subject "{subject}".', "Check its name.")

    def objection(self, subject: str, schema: str) -> str | None:
        """Why it would refuse `schema` after the subject's latest, if it would. Registers nothing."""
        path = f"/compatibility{_path(subject)}/versions/latest?verbose=true"
        try:
            found = self._call(path, "is_compatible", schema)
        except DataError as refusal:
            return refusal.message
        if not found or found["is_compatible"]:
            return None
        reason = " ".join(map(str, found.get("messages") or ()))[:_LONGEST_REASON]
        return reason or "it is not compatible with the latest version"

    def look_up(self, subject: str, schema: str) -> int | None:
        found = self._call(_path(subject), "id", schema)
        return int(found["id"]) if found else None

    def close(self) -> None:
        self._client.close()

    def _version(self, subject: str, version: object) -> dict[str, Any] | None:
        return self._call(f"{_path(subject)}/versions/{quote(str(version), safe='')}", "schema")

    def _parsed(self, found: dict[str, Any]) -> Node:
        if (kind := found.get("schemaType") or "AVRO") != "AVRO":
            raise SchemaError(f"it is a {kind} schema")
        return parse(found["schema"], self._references(found, set()))

    def _references(self, found: dict[str, Any], seen: set[tuple[str, int]]) -> list[str]:
        texts = []
        for reference in found.get("references") or ():
            if (key := (reference["subject"], reference["version"])) not in seen:
                seen.add(key)
                if not (other := self._version(*key)):
                    raise SchemaError(f'it refers to version {key[1]} of "{key[0]}", which is gone')
                texts += [*self._references(other, seen), other["schema"]]
        return texts

    def _call(self, path: str, expected: str, schema: str | None = None) -> dict[str, Any] | None:
        """The reply, which has the key `expected`, or None if the registry lacks what was asked for."""
        body = None if schema is None else json.dumps({"schema": schema}).encode()
        response = self._client.request("POST" if body else "GET", path, body, headers=_HEADERS)
        status, text = response.status, response.data.decode(errors="replace")
        try:
            reply = dict(json.loads(text))
        except (ValueError, TypeError):
            reply = {}
        if status == HTTPStatus.OK and expected in reply:
            return reply
        if status == HTTPStatus.NOT_FOUND and reply.get("error_code") in _NOT_FOUND:
            return None
        reason = " ".join(secrets.scrub(str(reply.get("message") or text)).split())[:_LONGEST_REASON]
        if status in _REFUSALS and body:
            raise DataError(reason)
        message = f"The schema registry answers {path} with HTTP {status}: {reason[:300].rstrip('.')}."
        if status in _PASSING or status >= HTTPStatus.INTERNAL_SERVER_ERROR:
            raise TransientError(message)
        if status == HTTPStatus.FORBIDDEN:
            raise SetupError(message, "Give the login the right to read the subject, and to write it.")
        raise SetupError(message, "Check that avro-confluent.url is that of a Confluent-compatible API.")


def _path(subject: str) -> str:
    return f"/subjects/{quote(subject, safe='')}"
