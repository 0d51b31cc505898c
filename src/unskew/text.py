"""Lists and counts as they are written in a sentence."""

from collections.abc import Iterable


def numbers(values: Iterable[float], separator: str = ", ") -> str:
    return separator.join(f"{value:.6g}" for value in values)


def listed(items: Iterable[object], most: int | None = None) -> str:
    words = list(map(str, items))
    if most and len(words) > most:
        words[most - 1 :] = [f"{len(words) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"
