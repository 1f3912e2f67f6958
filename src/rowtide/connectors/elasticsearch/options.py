"""How to reach a cluster, for the source and the sink alike."""

import base64
import re
from typing import Any, Self

from pydantic import SecretStr, field_validator, model_validator

from rowtide.core import secrets
from rowtide.core.errors import JobError
from rowtide.core.options import Choice, Options, Secret, Text, option
from rowtide.core.quantities import Duration
from rowtide.storage.http import Host, HttpClient, Tls

_DEFAULT_PORT = 9200


class AuthType(Choice):
    BASIC = "basic"
    API_KEY = "api_key"
    API_KEY_ENCODED = "api_key_encoded"


class ClusterOptions(Options):
    hosts: list[Text] = option("hosts", min_length=1, doc="Nodes of one cluster, each `host:port` or a URL.")
    path_prefix: Text = option("connection.path-prefix", default="", doc="Goes before every request's path.")
    auth_type: AuthType = option("auth_type", default=AuthType.BASIC, doc="How to log in.")
    username: Text | None = option("username", default=None, doc="The user, for `basic`.")
    password: Secret | None = option("password", default=None, doc="The user's password.")
    key_id: Text | None = option("auth.api_key_id", default=None, doc="The key's id, for `api_key`.")
    key: Secret | None = option("auth.api_key", default=None, doc="The key, for `api_key`.")
    encoded_key: Secret | None = option(
        "auth.api_key_encoded", default=None, doc="`id:key` in Base64, for `api_key_encoded`."
    )
    verify_certificate: bool = option(
        "tls_verify_certificate", default=True, doc="Whether the server's certificate must be trusted."
    )
    verify_hostname: bool = option(
        "tls_verify_hostname", "tls_verify_hostnames", default=True, doc="Whether it must name the host."
    )
    keystore: Text | None = option(
        "tls_keystore_path", default=None, doc="The client's key and certificate, in PEM or PKCS #12."
    )
    keystore_password: Secret | None = option(
        "tls_keystore_password", default=None, doc="Opens the keystore."
    )
    truststore: Text | None = option(
        "tls_truststore_path", default=None, doc="The authorities to trust, in PEM or PKCS #12."
    )
    truststore_password: Secret | None = option(
        "tls_truststore_password", default=None, doc="Opens the truststore."
    )
    connect_timeout_s: Duration = option(
        "connection.timeout", default="10 s", gt=0, doc="How long to wait for a connection."
    )
    read_timeout_s: Duration = option(
        "socket.timeout", default="2 min", gt=0, doc="How long to wait for an answer."
    )

    @field_validator("hosts", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return [host for host in re.split(r"[;,\s]+", value) if host] if isinstance(value, str) else value

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        self._hosts()
        self._key_header()
        return self

    def client(self) -> HttpClient:
        tls = Tls(
            self.verify_certificate,
            self.verify_hostname,
            self.truststore,
            _plain(self.truststore_password),
            self.keystore,
            _plain(self.keystore_password),
        )
        return HttpClient(
            "Elasticsearch",
            self._hosts(),
            username=self.username,
            password=_plain(self.password),
            headers=self._key_header(),
            tls=tls,
            connect_timeout_s=self.connect_timeout_s,
            read_timeout_s=self.read_timeout_s,
        )

    def _hosts(self) -> list[Host]:
        prefix = self.path_prefix.strip("/")
        return [Host.parse(f"{host.rstrip('/')}/{prefix}", _DEFAULT_PORT, "hosts") for host in self.hosts]

    def _key_header(self) -> dict[str, str]:
        if self.auth_type is AuthType.API_KEY and self.key_id and self.key:
            token = base64.b64encode(f"{self.key_id}:{_plain(self.key)}".encode()).decode()
        elif self.auth_type is AuthType.API_KEY_ENCODED and self.encoded_key:
            token = self.encoded_key.get_secret_value().strip()
        elif self.auth_type is AuthType.BASIC and not (self.key or self.encoded_key):
            return {}
        else:
            raise JobError(
                f"auth_type is {self.auth_type}, which does not match the keys that are given.",
                "api_key needs auth.api_key_id and auth.api_key; api_key_encoded needs auth.api_key_encoded.",
                option="auth_type",
                code="bad-option",
            )
        secrets.remember(token)
        return {"Authorization": f"ApiKey {token}"}


def _plain(secret: SecretStr | None) -> str | None:
    return None if secret is None else secret.get_secret_value()
