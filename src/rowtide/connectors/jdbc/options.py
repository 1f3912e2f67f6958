"""The options of the Jdbc source, and those of the login, which the sink has too."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import ClassVar, Self

from pydantic import field_validator, model_validator

from rowtide.core.errors import JobError
from rowtide.core.lookup import LookupOptions
from rowtide.core.options import Options, Properties, Secret, Text, option
from rowtide.core.source import SourceOptions
from rowtide.databases.mysql.narrowing import NarrowingOptions
from rowtide.databases.mysql.types import ZeroDates

_BY_INDEX = "each piece is the next rows in the key's index, however the keys are spread"
_BY_URL = "the URL says which database it is"
_SPLITTING = dict.fromkeys(
    (
        "split.even-distribution.factor.lower-bound",
        "split.even-distribution.factor.upper-bound",
        "split.sample-sharding.threshold",
        "split.inverse-sampling.rate",
        "use_select_count",
        "skip_analyze",
    ),
    _BY_INDEX,
)


class LoginOptions(Options):
    foreign_prefixes: ClassVar = ("driver",)
    inapplicable: ClassVar = {"compatible_mode": _BY_URL, "dialect": _BY_URL}

    url: Secret = option("url", doc="A JDBC URL of MySQL, MariaDB, PostgreSQL or SQLite.")
    username: Text | None = option("username", "user", default=None, doc="The account to log in as.")
    password: Secret | None = option("password", default=None, doc="Its password.")
    properties: Properties = option(
        "properties", default={}, repr=False, doc="Parameters of the URL, which win over those in it."
    )
    ssl_ca: Text | None = option("ssl-ca", default=None, doc="A PEM file of the authorities to trust.")
    ssl_cert: Text | None = option("ssl-cert", default=None, doc="A PEM file with the client's certificate.")
    ssl_key: Text | None = option("ssl-key", default=None, doc="A PEM file with that certificate's key.")
    connect_timeout_s: int = option(
        "connection_check_timeout_sec", default=30, ge=1, le=3600, doc="How long a login may take."
    )


class TableOptions(Options):
    inapplicable: ClassVar = _SPLITTING

    table_path: Text | None = option(
        "table_path", default=None, doc="A table or view: `database.table`, or `database.schema.table`."
    )
    query: Text | None = option(
        "query", default=None, doc="A SELECT. With `table_path`, its rows take that table's name and key."
    )
    partition_column: Text | None = option(
        "partition_column", default=None, doc="A column to divide the rows by, in place of the key."
    )
    partition_count: int | None = option(
        "partition_num", default=None, ge=1, le=1000, doc="Into how many ranges. 10 for a `partition_column`."
    )
    lower_bound: Decimal | None = option(
        "partition_lower_bound", default=None, max_digits=76, doc="Rows with a smaller value are left out."
    )
    upper_bound: Decimal | None = option(
        "partition_upper_bound", default=None, max_digits=76, doc="Rows with a greater value are left out."
    )

    @field_validator("query")
    @classmethod
    def _without_semicolon(cls, query: str) -> str | None:
        return query.strip().rstrip("; \t\r\n") or None

    @model_validator(mode="after")
    def _bounds_make_sense(self) -> Self:
        lower, upper = self.lower_bound, self.upper_bound
        if (lower, upper) != (None, None) and not self.partition_column:
            raise JobError(
                "Partition bounds need a column.", "Add `partition_column`.", code="missing-option"
            )
        if lower is not None and upper is not None and lower > upper:
            message = "`partition_lower_bound` is above `partition_upper_bound`."
            raise JobError(message, "Exchange them.", option="partition_lower_bound", code="bad-option")
        return self


class JdbcOptions(TableOptions, LoginOptions, NarrowingOptions, LookupOptions, SourceOptions):
    inapplicable: ClassVar = {
        **_SPLITTING,
        **LoginOptions.inapplicable,
        **LookupOptions.inapplicable,
        "fetch_size": "rows are streamed in batches of about 2 MB",
        "decimal_type_narrowing": "it concerns Oracle",
    }

    table_list: list[TableOptions] = option(
        "table_list", default=[], doc="Several tables, each with `table_path`, `query` and `partition_*`."
    )
    condition: Text | None = option(
        "where_condition", default=None, doc="`where ...`, applied to every table and query."
    )
    piece_rows: int = option(
        "split.size", default=500_000, ge=1, le=2**31, doc="The most rows that one statement reads by key."
    )
    zero_dates: ZeroDates = option(
        "zero-date.policy",
        default=ZeroDates.NULL,
        doc="Whether a MySQL date like 0000-00-00 is `null` or must `fail`.",
    )

    @property
    def selections(self) -> dict[str, TableOptions]:
        """What to read, by `table_path`. A query that has none goes by the empty name."""
        return {each.table_path or "": each for each in self.table_list or [self]}

    @field_validator("condition")
    @classmethod
    def _without_keyword(cls, condition: str) -> str | None:
        found = re.fullmatch(r"where\b(.+)", condition.strip().rstrip(";"), re.IGNORECASE | re.DOTALL)
        if condition.strip() and not found:
            raise ValueError('it should begin with "where"')
        return found[1].strip() if found else None

    @model_validator(mode="after")
    def _names_each_table_once(self) -> Self:
        if self.table_list and (misplaced := self.model_fields_set & TableOptions.model_fields.keys()):
            name = self.spellings()[min(misplaced)][0]
            message = f"`{name}` cannot stand beside `table_list`."
            raise JobError(message, "Move it into the list's items.", option=name, code="bad-option")
        if not all(each.table_path or each.query for each in self.table_list or [self]):
            raise JobError(
                "Jdbc is not told what to read.", "Add `table_path` or `query`.", code="missing-option"
            )
        if len(self.selections) < len(self.table_list):
            fix = "Give each a `table_path` of its own. Beside a `query`, it may be any name."
            raise JobError(
                "Two items of `table_list` have one name.", fix, option="table_list", code="bad-option"
            )
        return self
