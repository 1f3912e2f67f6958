import json
import random
import subprocess
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest

from rowtide.core.errors import DataError, JobError
from rowtide.expressions.java import regex as java_regex
from rowtide.expressions.java.regex import JavaRegex
from tests.servers import install

TEXTS = [
    *["", "a", "b", "ab", "aab", "abab", "ba", "AB", "a b", "a,b,,", ",a", ",,", "a1_b-2", "a.b*c", "[a]^&"],
    *["a\n", "a\r\n", "a\nb\n\n", "\na\rb", "a\u2028", "a\x85b", "a\t\x0b\x0c\xa0b", "\x00\x01\x1b"],
    *["é", "Éa é", "e\u0301a", "straße", "\u212ak\u017f", "中文 ab", "٣3", "αΣς"],
]
WITHOUT_SPACES = r"""
    \s+ \S \v \V \h \H \R a\R \w+ \W \d \D . .* .+ (?s). (?d). ^ $ ^$ a$ a\Z a\z \Aa ^\s* \s+$ ^a|b$
    (?m)^ (?m)$ (?m)^.*$ (?md)^.$ (?d)a$ \b \B \ba \w\b (?U)\b (?U)\w+ (?U)\d (?U)\s \Q.b*\E \Qa.b
    a\Q\E+ [\Q]^\E] \p{Alpha}+ \p{Punct} \P{Lower} \p{L}+ \pL \p{Lu} \p{IsAlphabetic} \p{IsHan}
    \p{IsLatin}+ \p{InGreek} \p{IsL} \p{sc=Greek} \p{javaLowerCase} \p{javaWhitespace} \p{IsDigit}
    \p{XDigit} \p{Cntrl} \p{Print} \p{Space} \u00e9 [\u4e00-\u9fa5]+ \x61 \x{e9} \0141 \cA \e \t
    \N{COMMA} [\ud800\udc00-\udbff\udfff] [^\x00-\x7F] [a[b]] [a-z&&[^b]] [^a-z&&b] [^a[b]]
    [\w&&\D&&[^a]] []a] [^]a] [a-] [-a] [\w-.] [a&b] [[:alpha:]] [a&&b] [\s\S] (?i)ab (?i)é (?iu)é (?i)k
    (?iu)k (?iu)σ (?i)[a-b]+ (?i)[^a] (?i:a)B (?i)a(?-i)B (a(?i)b|B) (?i)\p{Lower} (?x)a#b
    (?<first>a)(?<second>b)? (?<x>a)\k<x> (a)\1 (a)\11 (?i)(a)\1 (a)|(b) (a*)b (a*)?b (a|ab)(b?)
    (?:(a)|b)+ a(?=b) a(?!b) (?<=a)b (?<!a)b a++b a*+a (?>a|ab)b a*? a*?b a{2} a{1,} a{0,1}b a{1,2}?
    a{1001} | |a a| a* , } ] ( ) [ [] [a a{ a{x} a{2,1} * a** \ \y \p{Nothing} [b-a] (?P<x>a)
    (?<x>a)(?<x>b) \k<x> \u12 \xg (?z) \x{110000}
"""
WRITTEN = [*WITHOUT_SPACES.split(), "", "(?x) a b # c\n | [ , ]"]


def generated(pick, depth=2):
    def atom():
        if depth and pick.random() < 0.3:
            return f"{pick.choice(['(', '(?:', '(?i:'])}{generated(pick, depth - 1)})" + pick.choice(
                ["", "?"]
            )
        if pick.random() < 0.2:
            return pick.choice(["^", "$", r"\b", r"\B", "(?m:^)", "(?m:$)", "(?=a)", "(?<!b)"])
        single = pick.choice(["a", "b", ".", ",", r"\s", r"\w", "[^a]", "é"])
        return single + pick.choice(["", "", "", "*", "+", "?", "*?", "+?", "{1,2}", "*+"])

    return "|".join("".join(atom() for _ in range(pick.randint(1, 3))) for _ in range(pick.randint(1, 2)))


GENERATED = [generated(random.Random(seed)) for seed in range(300)]


@pytest.fixture(scope="module")
def java():
    patterns = WRITTEN + GENERATED
    lines = [",".join(text.encode().hex() for text in TEXTS), *(each.encode().hex() for each in patterns)]
    command = [*install.java("regex-oracle"), Path(__file__).with_name("RegexOracle.java")]
    output = subprocess.check_output(command, input="\n".join(lines) + "\n", text=True)
    return dict(zip(patterns, map(json.loads, output.splitlines()), strict=True))


def answers(pattern):
    try:
        regex = JavaRegex(pattern)
    except JobError:
        return None
    texts = pa.array(["sliced off", None, *TEXTS])[1:]
    replacement = r"<$1\$$0>" if regex.group_count else "<$0>"
    groups = [
        list(row) for row in zip(*(each.to_pylist() for each in regex.extract_each(texts)), strict=True)
    ]
    null, *found = zip(
        regex.search_each(texts).to_pylist(),
        regex.fullmatch_each(texts).to_pylist(),
        groups,
        regex.replace_each(texts, replacement).to_pylist(),
        regex.replace_each(texts, replacement, first=True).to_pylist(),
        regex.split_each(texts).to_pylist(),
        regex.split_each(texts, 2).to_pylist(),
        strict=True,
    )
    assert null == (None, None, [None] * (regex.group_count + 1), None, None, None, None)
    assert [regex.sub(replacement, text) for text in TEXTS] == [row[3] for row in found]
    return [list(row) for row in found]


@pytest.mark.parametrize("patterns", [WRITTEN, GENERATED], ids=["written", "generated"])
def test_agrees_with_java(java, patterns):
    wrong = {}
    for pattern in patterns:
        if (ours := answers(pattern)) != (theirs := java[pattern]):
            rows = (
                zip(TEXTS, ours, theirs, strict=True) if ours and theirs else [("", bool(ours), bool(theirs))]
            )
            wrong[pattern] = next(row for row in rows if row[1] != row[2])
    assert wrong == {}


def test_duckdb_agrees_with_java(java):
    query = "SELECT list_transform(?, lambda text: regexp_matches(text, ?))"
    with duckdb.connect() as connection:
        for pattern in WRITTEN:
            if java[pattern] and (re2 := JavaRegex(pattern).re2):
                [found] = connection.execute(query, [TEXTS, re2]).fetchone()
                assert found == [row[0] for row in java[pattern]], pattern


@pytest.mark.parametrize("pattern", [r"^(\w+)@(\S+)$", r"\p{L}+", r"(?i)\bab", r"^\s*"])
def test_common_patterns_need_no_python_for_a_value(pattern, monkeypatch):
    regex, texts = JavaRegex(pattern), pa.array(["ab@c", "-"])
    monkeypatch.delattr(java_regex, "_for_distinct")
    assert regex.extract_each(texts)[0][0].is_valid
    assert regex.replace_each(texts, "$0") == texts


def test_a_character_beyond_16_bits_is_never_cut():
    assert JavaRegex("").sub("-", "😀") == "-😀-"
    assert JavaRegex(r"\ud83d\ude00").fullmatch("😀")


@pytest.mark.parametrize(("replacement", "expected"), [("${x}$10", "aa0"), (r"\\\1", r"\1"), ("$2", "")])
def test_replacements(replacement, expected):
    assert JavaRegex("(?<x>a)(b)?").replace_each(pa.array(["a"]), replacement).to_pylist() == [expected]


@pytest.mark.parametrize("replacement", ["$", "$x", "$2", "${y}", "a\\"])
def test_bad_replacements(replacement):
    with pytest.raises(JobError, match="does not fit"):
        JavaRegex("(a)").template(replacement)


@pytest.mark.parametrize("pattern", [r"\Ga", "(" * 5000, "a{999999999}"])
def test_what_cannot_be_matched_is_refused(pattern):
    with pytest.raises(JobError, match="not a regular expression that can be used"):
        JavaRegex(pattern)


def test_runaway_backtracking_stops_the_job(monkeypatch):
    monkeypatch.setattr(java_regex, "_MATCH_SECONDS", 0.01)
    with pytest.raises(DataError, match="nested repeats"):
        JavaRegex("(a|aa)+(?=b)").search("a" * 200)
