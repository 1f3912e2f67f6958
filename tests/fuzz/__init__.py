"""Feeds a parser mutations of valid inputs. Each must give a result, or an error that explains itself.

Runs are seeded and short. For a longer one, multiply the rounds and choose another seed:

    ROWTIDE_FUZZ_SCALE=100 ROWTIDE_FUZZ_SEED=7 bin/test tests/fuzz --timeout 3600
"""

import json
import os
import random
import re
import traceback
from pathlib import Path

from rowtide.core.errors import RowtideError

SEEDS = Path(__file__).with_name("seeds")

_SCALE = int(os.environ.get("ROWTIDE_FUZZ_SCALE", 1))
_SEED = int(os.environ.get("ROWTIDE_FUZZ_SEED", 0))
_EDGES = (b"\0", b"\1", b"\x7f", b"\x80", b"\xfc", b"\xfe", b"\xff", b"\xff\xff", b"\xff" * 4, b"\xff" * 8)
_TOKEN = re.compile(r"""\s*(?:\w+|'[^'\n]*'|"[^"\n]*"|\S)""")
_ODD_TOKENS = (
    *"()[]{}<>,.;:=+-*/%'\"`\\#$?\n\0\ufeff中",
    *("${", "/*", "--", '"""', " ''", ' ""', " NULL", " null", " 0", " -1", " 1.5", " 1e999", " 2147483648"),
    *(" " + "9" * 40, " " + "9" * 5000, " ²", "\\u12", "\\ud800"),
)


def fuzz(attempt, seeds, mutate, rounds, refusals=(RowtideError,)):
    """Every seed must be accepted. One input is reported for each place that raised something else."""
    chance, crashes, refused = random.Random(_SEED), {}, 0
    for seed in seeds:
        attempt(seed)
    for _ in range(rounds * _SCALE):
        given = chance.choice(seeds)
        for _ in range(chance.choice((1, 1, 2, 4))):
            given = mutate(given, chance.choice(seeds), chance)
        try:
            attempt(given)
        except refusals as error:
            assert str(error)
            refused += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            last = [frame for frame in frames if "rowtide" in Path(frame.filename).parts][-1:] or frames[-1:]
            crashes.setdefault(f"{last[0].filename}:{last[0].lineno}", f"{error!r:.200} for {given!r:.3000}")
    assert not crashes, "\n".join(f"{place}: {what}" for place, what in crashes.items())
    assert refused, "no mutation reached a check"


def _edited(items, other, odd, chance):
    """Replaces, drops, inserts, repeats or cuts off a few items of a sequence."""
    at, far = chance.randint(0, len(items)), chance.randint(0, len(other))
    end, borrowed = at + chance.choice((1, 1, 1, 2, 4, 8)), other[far : far + chance.choice((1, 1, 1, 3, 9))]
    return chance.choice(
        [
            *[items[:at] + odd + items[at + len(odd) :]] * 3,
            *[items[:at] + borrowed + items[at + len(borrowed) :]] * 2,
            items[:at] + items[end:],
            items[:at] + odd + items[at:],
            items[:at] + borrowed + items[at:],
            items[:end] + items[at:],
            items[:at],
        ]
    )


def mutate_bytes(data, other, chance):
    return _edited(data, other, chance.choice((chance.choice(_EDGES), chance.randbytes(1))), chance)


def mutate_text(text, other, chance):
    """By tokens, and half the time like for like, so that many mutations get past the syntax."""
    tokens, others = _TOKEN.findall(text), _TOKEN.findall(other)
    if tokens and chance.random() < 0.5:
        at = chance.randrange(len(tokens))
        alike = [each for each in (*others, *_ODD_TOKENS) if _kind(each) == _kind(tokens[at])]
        return "".join([*tokens[:at], chance.choice(alike or others), *tokens[at + 1 :]])
    return "".join(_edited(tokens, others, [chance.choice(_ODD_TOKENS)], chance))


def _kind(token):
    first = token.strip()[:1]
    return first.isdigit(), first.isupper(), first.islower(), first in "'\""


def mutate_messages(messages, others, chance):
    """Mostly within one message. Otherwise messages are lost, repeated or out of place."""
    if not messages or chance.random() < 0.15:
        return _edited(messages, others, [chance.choice(others)], chance)
    at = chance.randrange(len(messages))
    return [*messages[:at], mutate_bytes(messages[at], chance.choice(others), chance), *messages[at + 1 :]]


def recorded(name):
    """Messages that a real server wrote."""
    return [bytes.fromhex(each) for each in json.loads((SEEDS / f"{name}.json").read_text())]
