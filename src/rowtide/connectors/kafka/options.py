"""The options of a connection, which the source's and the sink's models extend."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, SecretStr, field_validator

from rowtide.connectors.kafka import properties, security
from rowtide.connectors.kafka.properties import Side
from rowtide.core import secrets
from rowtide.core.errors import Finding, Location, Severity
from rowtide.core.options import (
    Block,
    Choice,
    CommaList,
    Options,
    Properties,
    Text,
    dotted_items,
    locate,
    option,
    subset,
)

_FLINK_PREFIX = "properties"
_IMAGINED = "key.fields-include"
"""Articles about Flink speak of it, but it has never existed."""


def as_names(value: Any) -> Any:
    return (
        [name.strip() for name in re.split("[,;]", value) if name.strip()]
        if isinstance(value, str)
        else value
    )


Names = Annotated[list[Text], BeforeValidator(as_names)]


def _place(block: Mapping[str, Any], name: str) -> Location | None:
    """Of a dotted name, which may be spelled by nested blocks."""
    for key, value in block.items():
        if isinstance(value, Block) and name.startswith(f"{key}."):
            rest = name.removeprefix(f"{key}.")
            if rest in dict(dotted_items(value)):
                return _place(value, rest)
    return locate(block, name)


class ValueFields(Choice):
    ALL = "ALL"
    EXCEPT_KEY = "EXCEPT_KEY"


class ConnectionOptions(Options):
    servers: CommaList[str] = option(
        "bootstrap.servers", min_length=1, doc="Brokers to begin with, as `host:port,host:port`."
    )
    config: Properties = option(
        "kafka.config",
        default={},
        repr=False,
        doc="Properties of Kafka's Java client, which are translated. Each may also be written as "
        "`properties.NAME`.",
    )

    @classmethod
    def _gather(
        cls, block: Mapping[str, Any], owner: str, findings: list[Finding]
    ) -> tuple[dict[str, Any], dict[str, Location | None]]:
        """Flink's `properties.NAME` joins `kafka.config`, unless it spells an option."""
        known = {name for names in cls.spellings().values() for name in names}
        prefixed = [key for key in block if key.partition(".")[0] in (_FLINK_PREFIX, "kafka")]
        rest: Block = subset(block, block.keys() - prefixed)
        if _IMAGINED in dict(dotted_items(rest)):
            message = f'{owner} has no option "{_IMAGINED}"; it is ignored.'
            fix = 'Name the key\'s columns in "key.fields".'
            findings.append(
                Finding("schema-compatibility", Severity.WARNING, message, fix, _place(block, _IMAGINED))
            )
        config, places = {}, {}
        for key in prefixed:
            for name, value in dotted_items({key: block[key]}):
                short = name.removeprefix("kafka.config.").removeprefix(f"{_FLINK_PREFIX}.")
                if name == short:
                    rest[name] = value
                elif short == "bootstrap.servers":
                    rest.setdefault(short, value)
                elif (own := f"{_FLINK_PREFIX}.{short}") in known:
                    rest[own], places[own] = value, _place(block, name)
                elif value is not None:
                    config[short], places[f"kafka.config.{short}"] = value, _place(block, name)
        own_findings: list[Finding] = []
        values, locations = super()._gather(rest, owner, own_findings)
        findings += [each for each in own_findings if f'"{_IMAGINED}"' not in each.message]
        if config:
            values["kafka.config"], locations["kafka.config"] = config, locate(block, prefixed[0])
        return values, locations | places

    @field_validator("config")
    @classmethod
    def _hide_secrets(cls, config: dict[str, str]) -> dict[str, Any]:
        hidden = {name: SecretStr(value) for name, value in config.items() if security.is_secret(name)}
        for name in hidden:
            secrets.remember(config[name])
        if "sasl.jaas.config" in config:
            security.login(config["sasl.jaas.config"])
        return config | hidden

    @property
    def properties(self) -> dict[str, str]:
        """As the job wrote them, with secrets in the clear."""
        config: Mapping[str, Any] = self.config
        return {k: v.get_secret_value() if isinstance(v, SecretStr) else v for k, v in config.items()}

    def unused_properties(self, side: Side) -> Iterator[Finding]:
        """For `advise`: the properties that are not passed on to the client."""
        for name in self.config:
            location = self.location_of(f"kafka.config.{name}")
            if reason := properties.why_inapplicable(name, side):
                message = f'The Kafka property "{name}" has no effect: {reason}.'
                yield Finding("inapplicable-option", Severity.NOTE, message, "Remove it.", location)
            elif not properties.is_translated(name, side):
                message = f'The Kafka property "{name}" has no counterpart here; it is ignored.'
                yield Finding("unknown-option", Severity.WARNING, message, "Remove it.", location)
