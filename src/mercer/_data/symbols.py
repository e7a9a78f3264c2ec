"""Turns text, bytes and sequences of tokens into arrays of codes."""

import dataclasses
from collections.abc import Hashable

import numpy as np

from mercer._data.samples import Samples
from mercer._data.sequences import read_sequences
from mercer._data.tables import as_list
from mercer._engine.sources.strings import Strings


@dataclasses.dataclass(frozen=True)
class Alphabet:
    """A code for each symbol, from 0 on. `kinds` holds str and bytes, if such samples occur."""

    codes: dict[Hashable, int]
    kinds: frozenset[type]


def encode_strings(samples: Samples, known: Alphabet | None) -> tuple[Strings, Alphabet]:
    """Symbols that `known` lacks all get the code after its last."""
    codes = {} if known is None else known.codes
    symbols, lengths, kinds = read_sequences(as_list(samples), samples.name, codes, known is None)
    alphabet = known or Alphabet(codes, kinds)
    if len(kinds | alphabet.kinds) > 1:
        raise TypeError(
            f"str and bytes cannot be compared: decode or encode those of {samples.name}."
        )
    return Strings(symbols, np.cumsum(lengths) - lengths, lengths), alphabet
