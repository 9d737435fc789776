"""Short forms of kernel names that still say what the kernel does, and still tell it from the others."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

_NAMESPACE = re.compile(r"\(anonymous namespace\)::|\b\w+::(?=[\w(])(?!operator\()")
_WORD = re.compile(r"-?\w+")
_VALUE = re.compile(r"-?\d+\w*|true|false")
_NEXT_LENGTH = re.compile(r"[1-9]\d{0,2}")
#: Other numbers in a mangled name are values (`Li4E`) or references to earlier parts (`S4_`).
_LENGTH = re.compile(r"(?<!L[a-z])(?<![S\d])[1-9]\d{0,2}(?=[A-Za-z_])")
_TENSILE_TILE = re.compile(r"MT\d+x\d+(x\d+)?")
_LAMBDA = re.compile(r"#\d+\}")
#: Words of templates that say nothing about the work.
_FILLER = re.compile(
    r"void|const|operator|lambda|unsigned|char|array|Array|tuple|Tuple|TensorIterator\w*|TensorBase|gpu_kernel_impl\w*|"
    r"\w*OffsetCalculator|(Load|Store)With(out)?Cast|integral_constant|enable_if|type|\dul"
)
#: Why a word is kept, the best reason first.
_TELLS_APART, _VARIES, _COMMON = range(3)
_LONG_HEAD = 40
# These limits keep the search quick when thousands of names are alike.
_MOST_RIVALS, _MOST_WORDS = 16, 40


class _Parts(NamedTuple):
    head: str
    words: list[str]
    template: bool


def without_signature(name: str) -> str:
    """Without a leading `void` and the list of parameters."""
    name = name.removeprefix("void ")
    if name.endswith(")"):
        depth = 0
        for bracket in reversed(list(re.finditer(r"[()]", name))):
            depth += 1 if bracket[0] == ")" else -1
            if depth == 0:
                return name[: bracket.start()] or name
    return name


def shorten(names: Iterable[str], width: int = 60) -> dict[str, str]:
    """Map each full name to one of at most `width` characters. Names that differ stay different."""
    names = sorted(set(names))
    parts = {name: _parts(name) for name in names if len(name) > width}
    short = {name: name for name in names}
    for family in _alike({name: split.head for name, split in parts.items()}, least=1):
        common = _shared_words([parts[name] for name in family]) if len(family) > 1 else set()
        for name in family:
            short[name] = _plain(name, width) or _digest(parts[name], common, set(), width)
        for clash in _alike({name: short[name] for name in family}):
            rivals = [parts[name] for name in clash]
            for name in clash:
                short[name] = _digest(parts[name], common, _telling(parts[name], rivals), width)
    while clashes := [name for clash in _alike(short) for name in clash if name in parts]:
        for name in clashes:
            mark = zlib.crc32((short[name] + name).encode(errors="replace"))
            short[name] = f"{_cut(short[name], width - 6)} #{mark % 16**4:04x}"
    return short


def _alike(keys: Mapping[str, str], least: int = 2) -> list[list[str]]:
    """The names that share a key, for each key that at least `least` names have."""
    found: dict[str, list[str]] = defaultdict(list)
    for name, key in keys.items():
        found[key].append(name)
    return [names for names in found.values() if len(names) >= least]


def _shared_words(family: Sequence[_Parts]) -> set[str]:
    return set(family[0].words).intersection(*(parts.words for parts in family))


def _plain(name: str, width: int) -> str:
    """The name with no signature, and if need be no namespaces; empty if that is still too long."""
    bare = without_signature(name)
    forms = bare.replace("(anonymous namespace)::", ""), _NAMESPACE.sub("", bare).replace("> >", ">>")
    return next((form for form in forms if len(form) <= width), "")


def _parts(name: str) -> _Parts:
    if name.startswith("_Z") and (mangled := _mangled_parts(name)):
        return mangled
    bare = _NAMESPACE.sub("", without_signature(name))
    head, bracket, arguments = bare.partition("<")
    # The parameters come last, and are shown only where there is room or to tell overloads apart.
    parameters = name.removeprefix("void ")[len(without_signature(name)) :]
    if bracket or (parameters and len(head) < _LONG_HEAD):
        return _Parts(head, _useful(_WORD.findall(_LAMBDA.sub("", arguments + _NAMESPACE.sub("", parameters)))), True)
    fields = bare.split("_")
    return _Parts("_".join(fields[:3]), fields[3:], False)


def _mangled_parts(name: str) -> _Parts | None:
    """For a name too long to demangle: identifiers follow their lengths, and the function's is the last of a run."""
    words: list[str] = []
    head, position = -1, 0
    while length := _NEXT_LENGTH.match(name, position) or _LENGTH.search(name, position):
        if head == len(words) - 1 and (not words or length.start() == position):
            head += 1
        position = length.end() + int(length[0])
        words.append(name[length.end() : position])
    return _Parts(words[head], _useful(words[head + 1 :]), True) if words else None


def _useful(words: Sequence[str]) -> list[str]:
    """Drop repeated types, which add nothing, but keep repeated values."""
    first = {word: position for position, word in reversed(list(enumerate(words)))}
    return [w for n, w in enumerate(words) if not _FILLER.fullmatch(w) and (first[w] == n or _VALUE.fullmatch(w))]


def _telling(parts: _Parts, rivals: Sequence[_Parts]) -> set[int]:
    """For each rival, the position of the first word that it lacks, or else has in another place."""
    positions: set[int] = set()
    for rival in rivals[:_MOST_RIVALS]:
        theirs = set(rival.words)
        lacking = (n for n, word in enumerate(parts.words) if word not in theirs)
        moved = (n for n, word in enumerate(parts.words) if rival.words[n : n + 1] != [word])
        positions.update(islice(chain(lacking, moved), 1))
    return positions


def _digest(parts: _Parts, common: set[str], telling: set[int], width: int) -> str:
    """The head, and as many of the most useful words as fit, in their own order."""

    def rank(position: int) -> tuple[int, bool]:
        word = parts.words[position]
        if _TENSILE_TILE.fullmatch(word) or position in telling:
            return _TELLS_APART, False
        if not parts.template:
            return _COMMON, False
        return _COMMON if word in common else _VARIES, _VALUE.fullmatch(word) is not None or word == "int"

    head = _cut(parts.head, width * 2 // 3 if telling else width - len("<..>") * bool(parts.words))
    chosen: dict[int, str] = {}
    # A template's values repeat often, so keep a repeat only if it tells two names apart.
    fresh = {word: position for position, word in reversed(list(enumerate(parts.words)))}.values()
    candidates = sorted({*fresh, *telling}) if parts.template else range(len(parts.words))
    for position in sorted(candidates, key=rank)[:_MOST_WORDS]:
        text = _render(head, parts, {**chosen, position: parts.words[position]})
        if len(text) <= width:
            chosen[position] = parts.words[position]
        elif not chosen and (room := len(parts.words[position]) - (len(text) - width)) >= 10:
            chosen[position] = _cut(parts.words[position], room)
        elif not parts.template:
            break
    return _cut(_render(head, parts, chosen), width)


def _render(head: str, parts: _Parts, chosen: Mapping[int, str]) -> str:
    if parts.template:
        return f"{head}<{''.join(f'{chosen[position]}, ' for position in sorted(chosen))}..>"
    text, previous = head, -1
    for position in sorted(chosen):
        text, previous = text + ("_" if position == previous + 1 else "..") + chosen[position], position
    return text if previous == len(parts.words) - 1 else text + ".."


def _cut(text: str, width: int) -> str:
    """Take the middle out."""
    if len(text) <= width:
        return text
    tail = max(width - 2, 0) // 3
    return f"{text[: max(width - 2 - tail, 0)]}..{text[len(text) - tail :]}"
