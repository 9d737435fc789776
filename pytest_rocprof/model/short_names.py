"""Short forms of kernel names that still say what the kernel does, and still tell it from the others."""

from __future__ import annotations

import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

_NAMESPACE = re.compile(r"\(anonymous namespace\)::|\b\w+::(?=[\w(])(?!operator\()")
_WORD = re.compile(r"\w+")
_TENSILE_TILE = re.compile(r"MT\d+x\d+(x\d+)?")
_LAMBDA = re.compile(r"#\d+\}")
#: Words of templates that say nothing about the work.
_FILLER = re.compile(
    r"void|const|operator|lambda|unsigned|char|array|Array|tuple|Tuple|TensorIterator\w*|TensorBase|gpu_kernel_impl\w*|"
    r"\w*OffsetCalculator|(Load|Store)With(out)?Cast|integral_constant|enable_if|type|\dul"
)
#: Why a word is kept, the best reason first.
_TILE, _TELLS_APART, _VARIES, _COMMON = range(4)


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
            shared = _shared_words([parts[name] for name in clash])
            for name in clash:
                short[name] = _digest(parts[name], common, set(parts[name].words) - shared, width)
    while clashes := [name for clash in _alike(short) for name in clash if name in parts]:
        for name in clashes:
            mark = zlib.crc32((short[name] + name).encode(errors="replace"))
            short[name] = f"{_cut(short[name], width - 6)} #{mark % 16**4:04x}"
    return short


def _alike(keys: Mapping[str, str], least: int = 2) -> list[list[str]]:
    """The names that share a key, for each key with at least so many."""
    found: dict[str, list[str]] = defaultdict(list)
    for name, key in keys.items():
        found[key].append(name)
    return [names for names in found.values() if len(names) >= least]


def _shared_words(family: Sequence[_Parts]) -> set[str]:
    return set(family[0].words).intersection(*(parts.words for parts in family))


def _plain(name: str, width: int) -> str:
    """The name with no signature, and if need be no namespaces; empty if that is still too long."""
    bare = without_signature(name)
    forms = bare, _NAMESPACE.sub("", bare).replace("> >", ">>")
    return next((form for form in forms if len(form) <= width), "")


def _parts(name: str) -> _Parts:
    bare = _NAMESPACE.sub("", without_signature(name))
    head, bracket, arguments = bare.partition("<")
    if bracket or bare != name:
        # The parameters come last, and are shown only to tell overloads apart.
        parameters = name.removeprefix("void ")[len(without_signature(name)) :]
        words = _WORD.findall(_LAMBDA.sub("", arguments + _NAMESPACE.sub("", parameters)))
        if bracket or len(head) < 40:
            return _Parts(head, [word for word in dict.fromkeys(words) if not _FILLER.fullmatch(word)], True)
    fields = bare.split("_")
    kept = 4 if "Cijk" in fields else 3
    return _Parts("_".join(fields[:kept]), fields[kept:], False)


def _digest(parts: _Parts, common: set[str], telling: set[str], width: int) -> str:
    """The head, and as many of the most useful words as fit, in their own order."""

    def rank(position: int) -> tuple[int, bool]:
        word = parts.words[position]
        tier = _COMMON if word in common else _TELLS_APART if word in telling else _VARIES
        return _TILE if _TENSILE_TILE.fullmatch(word) else tier, not word[:1].isalpha() or word in (
            "true",
            "false",
            "int",
        )

    head = _cut(parts.head, width * 2 // 3 if parts.words else width)
    chosen: dict[int, str] = {}
    for position in sorted(range(len(parts.words)), key=rank):
        text = _render(head, parts, {**chosen, position: parts.words[position]})
        if len(text) <= width:
            chosen[position] = parts.words[position]
        elif not chosen and (room := len(parts.words[position]) - (len(text) - width)) >= 8:
            chosen[position] = _cut(parts.words[position], room)
        elif len(_render(head, parts, chosen)) > width - 3 or (chosen and not parts.template):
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
