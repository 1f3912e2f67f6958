"""The pages of docs/reference. `bin/reference` writes them, and a test fails when they are stale."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from inspect import getdoc
from pathlib import Path

from rowtide.core.errors import SetupError
from rowtide.core.plugins import Role
from rowtide.core.settings import JobSettings
from rowtide.expressions.dialect import Function
from rowtide.expressions.dialects import flink, seatunnel
from rowtide.expressions.dialects.additional_fields import FUNCTIONS as FIELD_FUNCTIONS
from rowtide.formats.messages.options import FormatOptions
from rowtide.formats.schema import DeclaredSchema
from rowtide.frontends.seatunnel.steps import Placement
from rowtide.operators.additional_fields import AdditionalFieldList
from rowtide.operators.base import TableRules
from rowtide.reference.options import OptionInfo, describe_options
from rowtide.reference.plugins import PluginInfo, describe_plugins

_NOTICE = "<!-- Written by bin/reference. Change the source, and run that again. -->"


def pages() -> dict[str, str]:
    """By file name. Plugins of other packages are left out."""
    plugins = [plugin for plugin in describe_plugins() if plugin.package == "rowtide"]
    for plugin in plugins:
        if plugin.problem:
            raise SetupError(f"The {plugin.role} {plugin.name} cannot be described.", plugin.problem)
    general = {
        "env.md": _page("env", *_table(describe_options(JobSettings)), *_idle(JobSettings.inapplicable)),
        "schema.md": _page("schema", *_table(describe_options(DeclaredSchema))),
        "formats.md": _page(
            "Message formats",
            getdoc(FormatOptions) or "",
            *_table(describe_options(FormatOptions)),
            *_idle(FormatOptions.inapplicable),
        ),
        "transforms.md": _transforms([plugin for plugin in plugins if plugin.role is Role.TRANSFORM]),
        "field-functions.md": _functions("Functions of additional fields", {"Functions": FIELD_FUNCTIONS}),
        "sql-functions.md": _functions("Functions of the Sql transform", seatunnel.GROUPS),
        "flink-functions.md": _functions("Functions of Flink SQL", flink.GROUPS),
    }
    connectors = {
        _link(plugin): _page(f"{plugin.name} {plugin.role}", *_section(plugin))
        for plugin in plugins
        if plugin.role is not Role.TRANSFORM
    }
    written = {"README.md": _index(general, plugins), **general, **connectors}
    return {name: f"{_NOTICE}\n{text}" for name, text in written.items()}


def write_pages(folder: Path) -> None:
    """Also removes the pages that were written once and are no longer."""
    written = pages()
    folder.mkdir(parents=True, exist_ok=True)
    for path in folder.glob("*.md"):
        if path.name not in written and path.read_text("utf-8").startswith(_NOTICE):
            path.unlink()
    for name, text in written.items():
        (folder / name).write_text(text, "utf-8")


def _index(general: Mapping[str, str], plugins: Sequence[PluginInfo]) -> str:
    titles = {name: text.partition("\n")[0].removeprefix("# ") for name, text in general.items()}
    rows = [(f"[{plugin.name}]({_link(plugin)})", plugin.role, plugin.summary) for plugin in plugins]
    return _page(
        "Reference",
        "`rowtide plugins NAME` shows the same options, also for the plugins of other packages.",
        "\n".join(f"- [{title}]({name})" for name, title in titles.items()),
        _markdown_table(("Plugin", "Role", "Does"), rows),
        "## Options of every step",
        *_table(describe_options(Placement)),
        "## Options of every sink",
        *_table(describe_options(AdditionalFieldList)),
    )


def _transforms(plugins: Sequence[PluginInfo]) -> str:
    sections = [part for plugin in plugins for part in (f"## {plugin.name}", *_section(plugin))]
    without = ", ".join(plugin.name for plugin in plugins if not plugin.shared)
    scope = f"Every transform takes these{f', except {without}' if without else ''}."
    return _page("Transforms", "## Choosing tables", scope, *_table(describe_options(TableRules)), *sections)


def _functions(title: str, groups: Mapping[str, Sequence[Function]]) -> str:
    def row(function: Function) -> tuple[str, str]:
        name, *aliases = function.names.split()
        also = f" Also {_names(aliases)}." if aliases else ""
        return f"`{function.usage(name)}`" if name[0].isalpha() else f"`{name}`", function.doc + also

    tables = {
        name: _markdown_table(("Function", "Gives"), list(map(row, each))) for name, each in groups.items()
    }
    return _page(title, *(f"## {name}\n\n{table}" for name, table in tables.items()))


def _section(plugin: PluginInfo) -> list[str]:
    return [plugin.doc, *_table(plugin.options), *_idle(plugin.inapplicable)]


def _table(options: Sequence[OptionInfo]) -> list[str]:
    return (
        [_markdown_table(("Option", "Type", "Default", "Meaning"), list(_rows(options)))] if options else []
    )


def _rows(options: Sequence[OptionInfo], prefix: str = "") -> Iterator[tuple[str, ...]]:
    schema = describe_options(DeclaredSchema)
    for option in options:
        default = "" if option.default is None else f"`{json.dumps(option.default, ensure_ascii=False)}`"
        meaning, nested = [option.doc], option.options
        if option.aliases:
            meaning.append(f"Also {_names(option.aliases)}.")
        if nested == schema:
            meaning, nested = [*meaning, "See [schema](schema.md)."], ()
        elif shared := option.shares_with(options):
            meaning.append(f"It takes {_span(shared, options)}.")
            nested = tuple(each for each in nested if each not in shared)
        yield (
            f"`{prefix}{option.name}`",
            option.type,
            "required" if option.required else default,
            " ".join(meaning),
        )
        yield from _rows(nested, f"{prefix}{option.name}{'[]' * option.type.startswith('list')}.")


def _span(some: list[OptionInfo], options: Sequence[OptionInfo]) -> str:
    """Three or more that follow each other in the table are named by their ends."""
    names, start = [option.name for option in some], options.index(some[0])
    is_run = len(some) > 2 and list(options[start : start + len(some)]) == some
    return f"`{names[0]}` to `{names[-1]}`" if is_run else _names(names)


def _idle(reasons: Mapping[str, str]) -> list[str]:
    rows = [
        (_names([name for name in reasons if reasons[name] == reason]), reason)
        for reason in dict.fromkeys(reasons.values())
    ]
    return [_markdown_table(("Accepted, with no effect", "Because"), rows)] if rows else []


def _names(names: Sequence[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _link(plugin: PluginInfo) -> str:
    name = plugin.name.lower()
    return f"transforms.md#{name}" if plugin.role is Role.TRANSFORM else f"{name}-{plugin.role}.md"


def _markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def _page(title: str, *paragraphs: str) -> str:
    return "\n\n".join(filter(None, (f"# {title}", *paragraphs))) + "\n"
