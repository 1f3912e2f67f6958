"""A job file's sections, as plain values."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rowtide.core import json_text
from rowtide.core.errors import Finding, JobError, Location, Severity, did_you_mean
from rowtide.core.options import Block, locate
from rowtide.core.plugins import Role
from rowtide.frontends.seatunnel.hocon.parser import Files, parse_file
from rowtide.frontends.seatunnel.hocon.resolver import Resolver
from rowtide.frontends.seatunnel.hocon.syntax import Array, Bare, Concatenation, Field, Object, Quoted
from rowtide.frontends.seatunnel.sql.script import parse_script
from rowtide.frontends.seatunnel.sql.statements import is_seatunnel_sql
from rowtide.frontends.seatunnel.variables import Variables

_SECTIONS = ("env", *(role.value for role in Role))


@dataclass(frozen=True)
class Document:
    env: Block
    plugins: Mapping[Role, list[Block]]

    def as_json(self) -> str:
        """The same job as a JSON job file, with a line for each plugin."""
        sections = [f'  "env": {json_text.dumps(self.env)}']
        for role, blocks in self.plugins.items():
            lines = ",".join(f"\n    {json_text.dumps(block)}" for block in blocks)
            sections.append(f'  "{role}": [{lines}\n  ]')
        return "{\n" + ",\n".join(sections) + "\n}"


def read_document(path: Path, variables: Mapping[str, str], findings: list[Finding]) -> Document:
    tree = _with_plugin_lists(_parse(path, findings), findings)
    resolver = Resolver(tree, Variables(variables, findings))
    root = resolver.resolve()
    unknown = [key for key in root if key not in _SECTIONS and key not in resolver.referenced]
    for key in unknown:
        fix = did_you_mean(key, _SECTIONS) or f"The sections are {', '.join(_SECTIONS)}."
        message = f'A job has no section "{key}"; it is ignored.'
        findings.append(Finding("unknown-section", Severity.WARNING, message, fix, locate(root, key)))
    env = root.get("env", Block(location=root.location))
    if not isinstance(env, Block):
        raise JobError('"env" is not an object.', "Write env { name = value }.", location=locate(root, "env"))
    plugins = {role: _plugin_blocks(root, role) for role in Role}
    for role in (Role.SOURCE, Role.SINK):
        if not plugins[role]:
            meant = next((key for key in unknown if did_you_mean(key, [role])), None)
            raise JobError(
                f"The job has no {role}.",
                f'Is "{meant}" meant to be "{role}"?' if meant else f"Add {role} {{ Name {{ ... }} }}.",
                location=locate(root, meant or role),
                code="missing-section",
            )
    return Document(env, plugins)


def _parse(path: Path, findings: list[Finding]) -> Object:
    if path.suffix.lower() != ".sql":
        return parse_file(path, findings)
    files, whole_file = Files(findings), Location(str(path))
    text = files.read(path, whole_file)
    if text.strip() and not is_seatunnel_sql(text):
        raise JobError(
            "This is a Flink SQL script, and not a SeaTunnel job.",
            "In a SeaTunnel job, each CREATE TABLE has 'type' = 'source' or 'type' = 'sink' in its options.",
            location=whole_file,
            code="job-format",
        )
    return parse_script(text, str(path), files)


def _with_plugin_lists(root: Object, findings: list[Finding]) -> Object:
    """Rewrites `sink { A {} A {} }` in the JSON form, as a list, so that blocks of one name do not merge."""
    fields = []
    seen: dict[str, Location] = {}
    for entry in root.fields:
        if entry.key in tuple(Role) and isinstance(entry.value, Object):
            if entry.key in seen:
                message = f"This {entry.key} section replaces the one at {seen[entry.key]}."
                fix = "To run the plugins of both, put them in one section."
                findings.append(Finding("repeated-section", Severity.WARNING, message, fix, entry.location))
            seen[entry.key] = entry.location
            entry = replace(entry, value=Array(tuple(map(_named_block, entry.value.fields))))
        fields.append(entry)
    return replace(root, fields=tuple(fields))


def _named_block(entry: Field) -> Concatenation:
    if isinstance(entry.value, Bare | Quoted | Array):
        raise JobError(
            f'"{entry.key}" stands where a plugin should.',
            "Move it inside a plugin's block, Name { ... }.",
            location=entry.location,
            code="syntax",
        )
    name = Field("plugin_name", Quoted(entry.key, entry.location), entry.location)
    return Concatenation((Object((name,), entry.location), entry.value), entry.location)


def _plugin_blocks(root: Block, role: Role) -> list[Block]:
    blocks = root.get(role, [])
    if not isinstance(blocks, list) or not all(isinstance(block, Block) for block in blocks):
        raise JobError(
            f'"{role}" does not hold plugins.',
            f'Write {role} {{ Name {{ ... }} }}, or in JSON a list of objects with "plugin_name".',
            location=locate(root, role),
            code="syntax",
        )
    return blocks
