"""The source as a job sees it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import closing

from rowtide.connectors.elasticsearch.cluster import Cluster
from rowtide.connectors.elasticsearch.source.options import ElasticsearchSourceOptions
from rowtide.connectors.elasticsearch.source.reader import ShardReader, Split, index_settings
from rowtide.connectors.elasticsearch.source.shape import declared_table, discover
from rowtide.core.errors import Finding, SetupError, Severity
from rowtide.core.source import Reader, ReaderState, Source, SourceContext
from rowtide.core.tables import Table


class ElasticsearchSource(Source[ElasticsearchSourceOptions]):
    """Reads the documents of Elasticsearch or OpenSearch indices once, shards side by side."""

    options_model = ElasticsearchSourceOptions

    def tables(self, *, connect: bool) -> Sequence[Table]:
        if not connect:
            return [table for each in self.options.selections if (table := declared_table(each))]
        with closing(Cluster(self.options)) as cluster:
            return [discover(cluster, each).table for each in self.options.selections]

    def advise(self, *, connect: bool) -> Iterator[Finding]:
        for each in self.options.selections:
            for name, given in {"source": each.fields, "array_column": each.arrays}.items():
                if given and each.declared:
                    message = f'Elasticsearch: "{name}" has no effect, since schema gives the columns.'
                    location = each.location_of(name)
                    yield Finding("inapplicable-option", Severity.WARNING, message, "Remove it.", location)

    def splits(self, context: SourceContext) -> Sequence[str]:
        splits: list[Split] = []
        with closing(Cluster(self.options)) as cluster:
            for number, selection in enumerate(self.options.selections):
                shards = [
                    (index, settings["uuid"], shard)
                    for index, settings in index_settings(cluster, str(selection.index)).items()
                    for shard in range(int(settings["number_of_shards"]))
                ]
                if not shards:
                    raise SetupError(
                        f'No index matches "{selection.index}".', "Correct the name.", option="index"
                    )
                slices = -(-(selection.slices or context.parallelism) // len(shards))
                splits += [Split(number, *shard, part, slices) for shard in shards for part in range(slices)]
        return [str(split) for split in splits]

    def open(self, split: str, state: ReaderState | None, context: SourceContext) -> Reader:
        part = Split(**json.loads(split))
        return ShardReader(Cluster(self.options), self.options.selections[part.selection], part, state)
