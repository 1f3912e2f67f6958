"""Names of files and folders. Nothing that comes from the data can leave the sink's folder, or hide in it."""

import re
import uuid
from dataclasses import replace
from datetime import datetime

import pyarrow as pa

from rowtide.connectors.file.sink.options import NULL_PARTITION, FileSinkOptions
from rowtide.core.errors import JobError
from rowtide.core.placeholders import fill
from rowtide.core.tables import Table, TableId
from rowtide.formats.writers.values import format_moments

BOOKKEEPING = "_rowtide"
MAX_NAME_BYTES = 255
PLACEHOLDER = re.compile(r"\$\{([^}]*)\}")

_UNSAFE = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")  # what Hive escapes
_MAX_STEM_BYTES = 200


def escape(text: str) -> str:
    """A part of a name. Percent-decoding gives the text back."""
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


def is_hidden(name: str) -> bool:
    """Whether readers pass over a file or folder of this name."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name and name != NULL_PARTITION)


def visible(name: str) -> str:
    return f"%{ord(name[0]):02X}{name[1:]}" if is_hidden(name) else name


def fill_names(template: str, table: Table) -> str:
    def safe(name: str) -> str:
        return re.sub(r"^\.", "%2E", escape(name))

    database, schema = (part and safe(part) for part in (table.id.database, table.id.schema))
    named = replace(
        table,
        id=TableId(database, schema, safe(table.id.name)),
        columns=tuple(replace(column, name=safe(column.name)) for column in table.columns),
        primary_key=tuple(map(safe, table.primary_key)),
        unique_keys=tuple(tuple(map(safe, key)) for key in table.unique_keys),
    )
    return fill(template, named)


def file_stem(options: FileSinkOptions, table: Table, transaction: str) -> str:
    """A file's name, before its number and extension."""
    if not options.custom_filename:
        return transaction
    now = format_moments(pa.array([datetime.now()]), options.name_time_format)[0].as_py()
    values = {"now": now, "uuid": str(uuid.uuid4()), "transactionId": transaction}
    stem = fill_names(options.name_expression, table)
    stem = PLACEHOLDER.sub(lambda match: values.get(match[1], match[0]), stem)
    if not 0 < len(stem.encode()) <= _MAX_STEM_BYTES or re.search(r"[/\x00]|\$\{", stem):
        raise JobError(
            f'file_name_expression gives "{stem}", which cannot name a file.',
            f"Use at most {_MAX_STEM_BYTES} bytes and no slash. The placeholders are "
            "${now}, ${uuid}, ${transactionId}, ${database_name}, ${schema_name} and ${table_name}.",
            option="file_name_expression",
        )
    return visible(stem)


def query_name(table: TableId) -> tuple[str, str]:
    """The namespace and name by which `rowtide query` knows a table."""
    return "_".join(dict.fromkeys(filter(None, (table.database, table.schema)))) or "default", table.name
