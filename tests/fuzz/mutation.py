"""Damage that keeps most of an input's structure, so that it gets past a parser's first checks."""

import json
import re
from random import Random

NUMBERS = (0, 1, 2, 8, 0x7F, 0xFF, 0x1000, 0x7FFF, 0xFFFF, 2**31 - 1, 2**32 - 1, 2**63 - 1, 2**64 - 1)
WORDS = (
    *("", " ", "\n", "\t", "\0", "\x1b[31m", "\ud800", "²", "٣", "İ", "é", "\u2028"),
    *("0", "-1", "1.", ".", "..", "1e999", "9" * 5000, "1." * 500, "a" * 5000, "0!1", "2.0.0rc1+x"),
    *("/", "../", "~", "*", "%s", "{", "}", "{x}", "[", "]", "(", ")", "'", '"', "\\", "$(", "`", "=", ";"),
    *("[" * 2000, "(" * 2000, "torch", "numpy", "python", "sm_", "==", "===", "~=1", ">=", "http://[x"),
)
VALUES = (None, True, False, 0, -1, 1.5, 10**30, [], {}, [[]], [None], [""], [{}], {"": {}})

_TOKEN = re.compile(r"\d+|[A-Za-z_]+|[\w.+-]+|\S")


def damage_bytes(data: bytes, random: Random) -> bytes:
    if not data or random.random() < 0.05:
        return data[: random.randint(0, len(data))]
    damaged = bytearray(data)
    for _ in range(random.randint(1, 4)):
        width = random.choice((1, 2, 4, 8))
        # Padding is most of a binary, and its fields are where the other bytes are.
        at = max(random.choices(range(len(data)), k=4), key=lambda index: data[index] != 0) // width * width
        number = random.choice((*NUMBERS, len(data), len(data) - 1, random.randrange(len(data))))
        damaged[at : at + width] = number.to_bytes(8, "little")[:width]
    return bytes(damaged)


def damage_text(data: bytes, random: Random) -> bytes:
    text = data.decode("utf-8", "replace")
    for _ in range(random.randint(1, 3)):
        text = (_damage_lines if random.random() < 0.3 else _damage_word)(text, random)
    return text.encode("utf-8", "replace")


def damage_json(data: bytes, random: Random) -> bytes:
    """Text that is no JSON is damaged as text."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError):
        return damage_text(data, random)
    places = list(_places(document))
    if not places or random.random() < 0.1:
        return damage_text(data, random)
    holder, key = random.choice(places)
    value, chance = holder[key], random.random()
    if chance < 0.25:
        del holder[key]
    elif chance < 0.4:
        holder[key] = random.choice(VALUES)
    elif isinstance(value, str):
        holder[key] = random.choice(WORDS) if chance < 0.7 else _damage_word(value, random)
    elif isinstance(value, list):
        holder[key] = random.choice(([], value * 2, value[::-1]))
    else:
        holder[key] = not value if isinstance(value, bool) else random.choice((None, -1, *NUMBERS))
    return json.dumps(document).encode()


def _places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places(value[key])


def _damage_word(text: str, random: Random) -> str:
    tokens = list(_TOKEN.finditer(text))
    if not tokens:
        return random.choice(WORDS)
    token = random.choice(tokens)
    word = random.choice(WORDS) if random.random() < 0.8 else random.choice(tokens)[0]
    return text[: token.start()] + word + text[random.choice(token.span()) :]


def _damage_lines(text: str, random: Random) -> str:
    lines = text.split("\n")
    one, other = random.randrange(len(lines)), random.randrange(len(lines))
    cut = lines[one][: random.randint(0, len(lines[one]))]
    lines[one : one + 1] = random.choice(([], [cut], [lines[other]], [lines[one], lines[other]]))
    return "\n".join(lines)
