"""The sink's options, in SeaTunnel's spellings and Flink's."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal

from rowtide.connectors.elasticsearch.options import ClusterOptions
from rowtide.core.options import Choice, CommaList, Text, option
from rowtide.core.quantities import Duration, Size
from rowtide.core.save_modes import DataSaveMode, SchemaSaveMode

_ALWAYS_CHECKPOINTED = "documents are always sent with a checkpoint"


class BackoffStrategy(Choice):
    EXPONENTIAL = "EXPONENTIAL"
    CONSTANT = "CONSTANT"
    DISABLED = "DISABLED"
    NONE = "NONE"


class ElasticsearchSinkOptions(ClusterOptions):
    inapplicable: ClassVar[Mapping[str, str]] = {
        **dict.fromkeys(("index_type", "document-type"), "Elasticsearch 7 and later have no mapping types"),
        **dict.fromkeys(("sink.delivery-guarantee", "sink.flush-on-checkpoint"), _ALWAYS_CHECKPOINTED),
        "failure-handler": "a rejected document always stops the job",
        "connection.request-timeout": "no request waits for a pooled connection",
    }

    index: Text = option(
        "index",
        min_length=1,
        doc="The index. May hold `${table_name}` and its kin, `${column}`, `{column}`, `{column|yyyy-MM-dd}` "
        "or `{now()|yyyy-MM-dd}`.",
    )
    primary_keys: CommaList[Text] = option(
        "primary_keys", default=[], doc="The columns that make a document's id. By default the table's key."
    )
    key_delimiter: Text = option(
        "key_delimiter", "document-id.key-delimiter", default="_", doc="Joins the parts of an id."
    )
    format: Literal["json"] = option("format", default="json", doc="Documents are JSON.")
    format_options: dict[str, Any] = option(
        "format_options",
        default={},
        doc="Options of the message format `json`, without a prefix. With them, it writes the documents.",
    )
    schema_save_mode: SchemaSaveMode = option(
        "schema_save_mode",
        default=SchemaSaveMode.CREATE_SCHEMA_WHEN_NOT_EXIST,
        doc="What a new run does about the index. With `IGNORE`, the server makes indices and mappings.",
    )
    data_save_mode: DataSaveMode = option(
        "data_save_mode", default=DataSaveMode.APPEND_DATA, doc="What a new run does about its documents."
    )
    max_actions: int = option(
        "max_batch_size",
        "sink.bulk-flush.max-actions",
        default=5000,
        ge=-1,
        doc="The most documents in a request. 0 or -1 means no limit.",
    )
    max_bytes: Size = option(
        "sink.bulk-flush.max-size",
        default=5 << 20,
        ge=0,
        doc="The most bytes in a request, unless one document is larger. 0 means no limit.",
    )
    interval_s: Duration = option(
        "sink.bulk-flush.interval", default=0, doc="Send at least this often. 0 leaves it to the job."
    )
    backoff: BackoffStrategy = option(
        "sink.bulk-flush.backoff.strategy",
        default=BackoffStrategy.EXPONENTIAL,
        doc="How the wait grows while the cluster is too busy.",
    )
    retries: int = option(
        "max_retry_count",
        "sink.bulk-flush.backoff.max-retries",
        default=8,
        ge=0,
        doc="How often a request is repeated with no document taken, before the job's own retries begin.",
    )
    delay_s: Duration = option("sink.bulk-flush.backoff.delay", default="50 ms", doc="The first wait.")
    marker_index: Text = option(
        "marker_index", default="rowtide_markers", min_length=1, doc="The index that records commits."
    )
