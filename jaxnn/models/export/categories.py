"""The one-hot encoding of a category, which matches text as `normalize_levels` does.

ONNX's only case conversion needs a locale on the serving machine, so levels are matched by regular expressions.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from jaxnn.data.encoding.features import CategoricalFeature
from jaxnn.data.tabular.levels import normalize_levels
from jaxnn.data.tabular.text import MISSING_MARKERS
from jaxnn.models.export.builder import GraphBuilder

_SPACES = " \t\n\r\xa0\u3000"
_PADDING_PATTERN = f"[{_SPACES}\u200b\\x00]*"
# A longer union is split, since the automaton of RE2, which ONNX Runtime uses, would exceed its memory limit.
_MAX_UNION_LENGTH = 20_000


def add_one_hot(builder: GraphBuilder, feature: CategoricalFeature, text: str) -> str:
    """Convert the strings `text`, of shape (rows, 1), to the feature's float32 inputs."""
    index_by_key = feature.index_by_key
    codes = _add_lookup(builder, text, _build_patterns(index_by_key, is_key=True))
    # A level that its key does not identify, such as "AA" beside "aa", is matched by its spelling.
    keys = normalize_levels(pa.array(feature.levels))[1].to_pylist()
    index_by_spelling = {
        level: index
        for index, (level, key) in enumerate(zip(feature.levels, keys, strict=True))
        if index_by_key.get(key) != index
    }
    if index_by_spelling:
        spelling_codes = _add_lookup(builder, text, _build_patterns(index_by_spelling, is_key=False))
        codes = builder.add_node("Where", builder.add_node("Equal", spelling_codes, 0), codes, spelling_codes)
    input_codes = [*range(1, len(feature.levels) + 1), *[0] * feature.has_other_input]
    return builder.add_cast(builder.add_node("Equal", codes, input_codes), np.float32)


def _add_lookup(builder: GraphBuilder, text: str, index_by_pattern: Mapping[str, int]) -> str:
    """Return 1 + the index of the pattern that each string matches, or 0. No two patterns may overlap.

    Each bit of that code takes one match, against the union of the patterns whose code has the bit.
    """
    groups, lengths = defaultdict(list), Counter[int]()
    for pattern, index in sorted(index_by_pattern.items()):
        for bit in range((index + 1).bit_length()):
            if (index + 1) >> bit & 1:
                groups[bit, lengths[bit] // _MAX_UNION_LENGTH].append(pattern)
                lengths[bit] += len(pattern)
    codes = builder.add_constant(0)
    for (bit, _), patterns in groups.items():
        union = f"{_PADDING_PATTERN}(?:{'|'.join(patterns)}){_PADDING_PATTERN}"
        is_match = builder.add_node("RegexFullMatch", text, pattern=union)
        codes = builder.add_node("Add", codes, builder.add_node("Where", is_match, 1 << bit, 0))
    return codes


def _build_patterns(index_by_value: Mapping[str, int], is_key: bool) -> dict[str, int]:
    """Replace each key, or each spelling, with a pattern of the unpadded texts that normalize to it."""
    bare_results, stopped_results = (
        normalize_levels(pa.array([value + stop for value in index_by_value], pa.string()))[
            is_key
        ].to_pylist()
        for stop in ("", ".")
    )
    patterns: dict[str, int] = {}
    for (value, index), bare, stopped in zip(
        index_by_value.items(), bare_results, stopped_results, strict=True
    ):
        if not value:
            patterns |= {_build_text_pattern(marker, ignore_case=True): index for marker in MISSING_MARKERS}
        elif value in (bare, stopped):
            full_stop = "" if value != stopped else r"\.?" if value == bare else r"\."
            patterns[
                (_build_numeral_pattern(value, is_key) or _build_text_pattern(value, is_key)) + full_stop
            ] = index
    return patterns


def _build_numeral_pattern(value: str, is_key: bool) -> str | None:
    """Return a pattern that ignores the zeros that `normalize_levels` does, or None if there are none."""
    if (match := re.fullmatch(r"(-?)(0|[1-9][0-9]*)", value)) and abs(float(value)) < 2**53:
        return rf"{'-?' if value == '0' and is_key else match[1]}{'0*' * is_key}{match[2]}(?:\.0+)?"
    if is_key and re.fullmatch(r"-?[0-9]*\.[0-9]*[1-9]", value) and abs(float(value)) < 2**53:
        return f"{re.escape(value)}0*"
    return None


def _build_text_pattern(value: str, ignore_case: bool) -> str:
    """Return a pattern for `value` with any spacing, and with each character composed or decomposed."""

    def build_character_pattern(character: str) -> str:
        if character == " ":
            return f"[{_SPACES}]+"
        decomposed = unicodedata.normalize("NFD", character)
        variants = {character, decomposed}
        if ignore_case:
            capitals = {unicodedata.normalize(form, decomposed.upper()) for form in ("NFC", "NFD")}
            capitals.add(character.replace("ß", "ẞ"))
            # The capital of a character may have another lower case, as that of the final sigma does.
            variants |= {
                text for text in capitals if unicodedata.normalize("NFD", text).lower() == decomposed
            }
        return f"(?:{'|'.join(map(re.escape, sorted(variants)))})"

    # A combining accent stays with its letter, since the capital may be one character, as İ is.
    characters = re.findall("(?s).[\u0300-\u036f]*", unicodedata.normalize("NFC", value))
    return "".join(map(build_character_pattern, characters))
