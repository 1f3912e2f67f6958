"""A table as one query uses it. Its options are checked only then, as in Flink."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, TypeVar

from rowtide.core.errors import Finding, JobError, Severity, did_you_mean
from rowtide.core.options import Block, Options, Text, locate, option, subset
from rowtide.core.quantities import Duration
from rowtide.core.tables import Column, Contents, Table, TableId
from rowtide.frontends.flinksql.blocks import merged, names_of, without
from rowtide.frontends.flinksql.script import PhysicalColumn, StoredColumn, TableConfig, TableDefinition

OptionsT = TypeVar("OptionsT", bound=Options)

_FLINKS = re.compile(r"(scan|sink|key|lookup|properties)\.")
_QUOTED = re.compile(r'(?<=["`])[\w.-]+')


class CommonOptions(Options):
    inapplicable: ClassVar = {
        "scan.watermark.emit.strategy": "the watermark advances after every row",
        **dict.fromkeys(
            (f"scan.watermark.alignment.{name}" for name in ("group", "max-drift", "update-interval")),
            "sources are not held back for each other",
        ),
        "property-version": "it belongs to Flink's catalogs",
    }

    connector: Text = option("connector", default="", doc="Where the table's rows are.")
    idle_timeout: Duration = option(
        "scan.watermark.idle-timeout", default=0, doc="When a silent partition stops holding time back."
    )
    readers: int | None = option("scan.parallelism", default=None, ge=1, le=1024, doc="How many may read.")
    writers: int | None = option("sink.parallelism", default=None, ge=1, le=1024, doc="How many may write.")


@dataclass(frozen=True)
class Use:
    definition: TableDefinition
    hints: Block
    config: TableConfig
    findings: list[Finding]
    overwrites: bool = False

    @cached_property
    def written(self) -> Block:
        return merged(self.definition.options, self.hints)

    @cached_property
    def common(self) -> CommonOptions:
        return self.parse(CommonOptions, subset(self.written, names_of(CommonOptions)))

    @cached_property
    def options(self) -> Block:
        """Those of its connector."""
        return without(self.written, names_of(CommonOptions))

    @property
    def connector(self) -> str:
        return "iceberg" if self.definition.catalog_options is not None else self.written.get("connector", "")

    def parse(
        self,
        model: type[OptionsT],
        block: Block,
        others: Collection[str] = (),
        renames: Mapping[str, str] = {},
    ) -> OptionsT:
        """`others` are names that only another use of the table heeds. Any other unknown one is an error.

        `renames` has the model's name for each of Flink's that was changed for `block`.
        """
        findings: list[Finding] = []
        try:
            return model.parse(without(block, set(others) - names_of(model)), self.connector, findings)
        except JobError as error:
            _respell(error, model, block, renames)
            raise
        finally:  # a misspelled name is the likely cause of any other error
            for finding in findings:
                if finding.code == "unknown-option":
                    message = finding.message.replace("; it is ignored", "")
                    raise JobError(message, finding.fix, location=finding.location, code=finding.code)
                self._report(finding)

    def note(self, key: str, reason: str) -> None:
        """Says that an option has no effect, if it is given."""
        if key in self.options:
            message, location = (
                f'{self.connector}: "{key}" has no effect: {reason}.',
                locate(self.written, key),
            )
            self._report(Finding("inapplicable-option", Severity.NOTE, message, "Remove it.", location))

    def _report(self, finding: Finding) -> None:
        if finding not in self.findings:
            self.findings.append(finding)

    def allow(self, names: Collection[str], prefixes: tuple[str, ...] = ()) -> None:
        """Refuses all other options."""
        for key in without(self.options, names, prefixes):
            fix = did_you_mean(key, names) or "Remove it."
            raise self.error(f'{self.connector} has no option "{key}".', fix, key, "unknown-option")

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.options:
                message = f'{self.connector} needs the option "{name}".'
                raise self.error(message, f"Add it to table {self.definition.path}.", name, "missing-option")

    def error(self, message: str, fix: str, key: str = "connector", code: str = "unsupported") -> JobError:
        return JobError(
            message, fix, location=locate(self.written, key) or self.definition.location, code=code
        )

    def table(self, columns: Iterable[StoredColumn], contents: Contents = Contents.INSERTS) -> Table:
        definition = self.definition
        return Table(
            TableId(None, None, str(definition.path)),
            tuple(
                Column(
                    number,
                    column.name,
                    column.type.arrow,
                    column.type.nullable,
                    column.type.length,
                    column.comment if isinstance(column, PhysicalColumn) else None,
                )
                for number, column in enumerate(columns, 1)
            ),
            definition.primary_key,
            contents=contents,
            comment=definition.comment,
        )

    @property
    def writable(self) -> list[StoredColumn]:
        return [
            each for each in self.definition.stored if isinstance(each, PhysicalColumn) or not each.is_virtual
        ]

    def read_metadata(self, known: Collection[str] = ()) -> dict[str, str]:
        """By column, its key."""
        for column in self.definition.metadata:
            if column.key not in known:
                fix = did_you_mean(column.key, known) or f"It has: {', '.join(known) or 'none'}."
                message = f"{self.connector} has no metadata '{column.key}' to read."
                raise JobError(message, fix, location=column.location, code="unknown-metadata")
        return {column.name: column.key for column in self.definition.metadata}

    def written_metadata(self, known: Collection[str] = ()) -> dict[str, str]:
        """By key, its column."""
        columns = [column for column in self.definition.metadata if not column.is_virtual]
        for column in columns:
            if column.key not in known:
                message = f"{self.connector} cannot write the metadata '{column.key}'."
                fix = f"Declare the column VIRTUAL. It can write: {', '.join(known) or 'none'}."
                raise JobError(message, fix, location=column.location, code="unknown-metadata")
        return {column.key: column.name for column in columns}


def _respell(error: JobError, model: type[Options], block: Block, renames: Mapping[str, str]) -> None:
    """Has an error speak of options by Flink's names."""
    flinks = {own: name for name, own in renames.items()}
    for own, *aliases in model.spellings().values():
        written = [name for name in (own, *aliases) if name in block]
        if own == error.option and written:
            error.location = error.location or locate(block, written[0])
        flinks.setdefault(own, next(filter(_FLINKS.match, [*written, *aliases]), own))
    error.message, error.fix = (
        _QUOTED.sub(lambda found: flinks.get(found[0], found[0]), text) for text in (error.message, error.fix)
    )
