"""Turns text, bytes and sequences of tokens into arrays of codes."""

import dataclasses
import itertools
from collections.abc import Collection, Hashable, Mapping, Set
from typing import Any

import numpy as np

from mercer._data.samples import Samples
from mercer._data.tables import as_list
from mercer._engine.sources.strings import Strings
from mercer._types import Array


@dataclasses.dataclass(frozen=True)
class Alphabet:
    """A code for each symbol, from 0 on. `kinds` holds str and bytes, if such samples occur."""

    codes: dict[Hashable, int]
    kinds: frozenset[type]


def encode_strings(samples: Samples, known: Alphabet | None) -> tuple[Strings, Alphabet]:
    """Symbols that `known` lacks all get the code after its last."""
    items, name = as_list(samples), samples.name
    types = set(map(type, items))
    kinds = frozenset(base for base in (str, bytes) for kind in types if issubclass(kind, base))
    if len(kinds.union(known.kinds if known else ())) > 1:
        raise TypeError(f"str and bytes cannot be compared: decode or encode those of {name}.")
    if kinds and all(issubclass(kind, str | bytes) for kind in types):
        distinct, places = _characters(items)
    else:
        distinct, places = _tokens(items, name)
    if known is None:
        known = Alphabet(dict(zip(distinct, itertools.count())), kinds)
    else:
        unseen = len(known.codes)
        places = np.array([known.codes.get(symbol, unseen) for symbol in distinct], np.int32)[
            places
        ]
    lengths = np.fromiter(map(len, items), np.int64, len(items))
    return Strings(places, np.cumsum(lengths) - lengths, lengths), known


def _characters(items: list[Any]) -> tuple[list[Any], Array]:
    """The distinct symbols, and the place among them of each symbol of each string in turn."""
    is_text = isinstance(items[0], str)
    if is_text:
        points = np.frombuffer("".join(items).encode("utf-32-le", "surrogatepass"), "<u4")
    else:
        points = np.frombuffer(b"".join(items), np.uint8)
    present = np.bincount(points) > 0
    distinct = np.flatnonzero(present).tolist()
    places = (np.cumsum(present, dtype=np.int32) - 1).take(points)
    return list(map(chr, distinct)) if is_text else distinct, places


def _tokens(items: list[Any], name: str) -> tuple[list[Any], Array]:
    """As `_characters`, for sequences of any hashable values."""
    seen: dict[Any, int] = {}
    places: list[int] = []
    for index, item in enumerate(items):
        try:
            if isinstance(item, Mapping | Set) or not isinstance(item, Collection):
                raise TypeError(f"it is of type {type(item).__name__}")
            tokens = item.tolist() if isinstance(item, np.ndarray) else item
            places += [seen.setdefault(token, len(seen)) for token in tokens]
        except TypeError as error:
            raise TypeError(
                f"{name}[{index}] must be a str, bytes or a sequence of hashable tokens: {error}."
            ) from None
    if any(isinstance(token, float | np.floating) and np.isnan(token) for token in seen):
        raise ValueError(f"Input {name} contains NaN as a token.")
    return list(seen), np.array(places, np.int32)
