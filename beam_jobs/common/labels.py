"""Class names, for photos and tables alike: which spellings are one class, and their order."""

import collections
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from beam_jobs.common.errors import UserError, first_few

MISSING = ("", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", r"\N")
_MERGED = "Merged into one class: {}. To keep them apart, pass --class_case=keep."
_WORD_LETTERS = 3  # In shorter names, such as A and a or Aa and aa, case often has a meaning.
_SLIPS = 0.05  # Rarer spellings hold at most this share of the examples if they are slips,
_DELIBERATE = 0.2  # and at least this share if they are meant.


def natural_order(names: Iterable[str]) -> list[str]:
    """Sorts `pose2` before `pose10`."""

    def key(name: str) -> tuple[list[str], str]:
        return [p.zfill(20) if p.isdigit() else p for p in re.split(r"(\d+)", name)], name

    return sorted(names, key=key)


def plain_spelling(name: str) -> str:
    """Without a final dot, doubled spaces, full-width letters, or the ".0" that pandas adds."""
    wide = re.sub("[\uff01-\uff5e]", lambda match: unicodedata.normalize("NFKC", match[0]), name)
    return re.sub(r"^(-?\d+)\.0$|(?<=[^.])\.$", r"\1", " ".join(wide.split()))


def merge_spellings(
    counts: Mapping[tuple[str, str], int], class_case: str = "auto"
) -> tuple[dict[str, str], list[str]]:
    """Settles class names that differ only by punctuation or letter case, or asks for the flag.

    Args:
        counts: The user's own split (any constant, if there is none) and a name -> its examples.
        class_case: The flag: "auto", "merge" or "keep".

    Returns:
        Each spelling that joins another -> the commonest spelling, and notes for the summary.
    """
    if class_case == "keep":
        return {}, []
    tidied, notes = _merge_punctuation(counts)
    totals: collections.Counter[tuple[str, str]] = collections.Counter()
    for (split, name), count in counts.items():
        totals[split, tidied.get(name, name)] += count
    merged, more = _merge_cases(totals, class_case)
    return {old: merged.get(new, new) for old, new in tidied.items()} | merged, notes + more


def _merge_punctuation(counts: Mapping[tuple[str, str], int]) -> tuple[dict[str, str], list[str]]:
    totals: collections.Counter[str] = collections.Counter()
    for (_, name), count in counts.items():
        totals[name] += count
    usual: dict[str, str] = {}
    ranked = sorted(totals, key=lambda name: (name.endswith((".", ".0")), -totals[name], name))
    merged = {n: to for n in ranked if (to := usual.setdefault(plain_spelling(n), n)) != n}
    shown = first_few([f"{to!r} and {name!r}" for name, to in merged.items()], 3)
    return merged, [_MERGED.format(shown)] * bool(merged)


def _merge_cases(
    counts: Mapping[tuple[str, str], int], class_case: str
) -> tuple[dict[str, str], list[str]]:
    totals: collections.Counter[str] = collections.Counter()
    splits = collections.defaultdict(set)
    for (split, name), count in counts.items():
        totals[name] += count
        splits[name].add(split)
    by_key = collections.defaultdict(list)
    for name in sorted(totals, key=lambda name: (-totals[name], name)):
        by_key[name.casefold()].append(name)
    groups = [group for _, group in sorted(by_key.items()) if len(group) > 1]
    if not groups:
        return {}, []

    def in_separate_splits(group: Sequence[str]) -> bool:
        return sum(len(splits[name]) for name in group) == len(
            set().union(*map(splits.__getitem__, group))
        )

    shown = first_few([" and ".join(map(repr, group)) for group in groups], 3)
    others = sum(totals[name] for group in groups for name in group[1:])
    share = others / (others + sum(totals[group[0]] for group in groups))
    merge: bool | None
    if class_case == "merge" or all(map(in_separate_splits, groups)) or share <= _SLIPS:
        merge = True
    elif any(map(_is_retyped_word, groups)):
        # Of a thousand classes, two may well be Cardigan, the dog, and cardigan.
        merge = share < _DELIBERATE or 4 * len(groups) >= len(by_key) or None
    elif share >= _DELIBERATE and (len(by_key) == 1 or len(groups) > 3 or _is_alphabet(by_key)):
        merge = False
    else:
        merge = None
    if merge is None:
        raise UserError(
            f"Some classes differ only by letter case: {shown}.\nPass --class_case=merge if "
            "they are one class, or --class_case=keep if they are not."
        )
    if not merge:
        return {}, [f"Kept apart as classes: {shown}. To merge them, pass --class_case=merge."]
    return {name: group[0] for group in groups for name in group[1:]}, [_MERGED.format(shown)]


def has_codes(names: Iterable[str], longest: int = 5) -> bool:
    """Whether any is an upper-case code, beside which NA may be one too."""
    return any(re.fullmatch(f"[A-Z]{{2,{longest}}}", x) and x not in MISSING for x in names)


def check_na(
    column: str, count: int, others: int, names: Iterable[str], means_missing: bool = False
) -> None:
    """NA is how R writes a missing value, but also North America, Namibia and sodium.

    Asks for --missing if `count` labels of NA, beside `others` with these `names`, may be a class.
    """
    looks_like_one = has_codes(names, 2) if means_missing else has_codes(names)
    is_common = count > 0.2 * (count + others)
    if count and (looks_like_one or (is_common and not means_missing)):
        raise UserError(
            f"The target {column!r} is NA in {count:,} rows. Is NA a class? If so, pass "
            "--missing= so that only empty cells are missing. If not, pass --missing=NA."
        )


def _is_retyped_word(spellings: Sequence[str]) -> bool:
    first = spellings[0]
    usual = {first.lower(), first.upper(), first.title(), first.capitalize()}
    is_word = re.search(rf"[^\W\d_]{{{_WORD_LETTERS}}}", first)
    # AaBb and AABB are genotypes, but "Face to Face" is only typed in another way.
    return bool(is_word) and (" " in first or len(set(spellings) - usual) < 2)


def _is_alphabet(keys: Iterable[str]) -> bool:
    """Whether the classes are a run of letters, such as a, b and c, and not initials."""
    letters = sorted(keys)
    if any(len(letter) != 1 for letter in letters):
        return False
    return ord(letters[-1]) - ord(letters[0]) == len(letters) - 1
