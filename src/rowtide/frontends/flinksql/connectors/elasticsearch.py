"""elasticsearch-7, a sink."""

from rowtide.connectors.elasticsearch import ElasticsearchSink
from rowtide.connectors.elasticsearch.sink.options import ElasticsearchSinkOptions
from rowtide.formats.messages import FormatOptions, find_format
from rowtide.frontends.flinksql.blocks import merged, names_of, without
from rowtide.frontends.flinksql.connectors.formats import format_block, format_names
from rowtide.frontends.flinksql.connectors.protocol import Connector, Mode, Writing
from rowtide.frontends.flinksql.connectors.use import Use

_SET_HERE = {"primary_keys", "format_options", "data_save_mode"}


class Elasticsearch(Connector):
    def write(self, use: Use) -> Writing:
        json_names = {f"json.{name}" for name in format_names(find_format("json"))}
        use.allow(names_of(ElasticsearchSinkOptions) - _SET_HERE | json_names)
        use.written_metadata()
        documents = format_block(use, "json")
        use.parse(FormatOptions, documents)
        # As with Flink, the server makes the mappings.
        own = {"schema_save_mode": "IGNORE", "format_options": without(documents, FormatOptions.inapplicable)}
        options = use.parse(ElasticsearchSinkOptions, merged(own, without(use.options, json_names)))
        fix = (
            f"Add PRIMARY KEY (...) NOT ENFORCED to table {use.definition.path}: it gives each document's id."
        )
        return Writing(
            ElasticsearchSink(options), Mode.UPSERT if use.definition.primary_key else Mode.INSERTS, fix
        )
