"""What a photo's folders say of its class and split."""

import collections
from collections.abc import Collection, Iterable
from typing import NamedTuple

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import split_mentioned, split_named
from beam_jobs.images.labels import label_key

Folder = tuple[str, ...]


class Place(NamedTuple):
    label: str
    split: str | None = None


class Tree:
    """Folders, and how many photos lie directly in each."""

    def __init__(self, counts: dict[Folder, int], path: Folder = ()) -> None:
        self.path = path
        self.counts = counts
        self.loose = counts.get(path, 0)
        self.nested = sum(counts.values()) - self.loose

    def children(self) -> dict[str, "Tree"]:
        below: dict[str, dict[Folder, int]] = collections.defaultdict(dict)
        for folder, count in self.counts.items():
            if folder != self.path:
                below[folder[len(self.path)]][folder] = count
        return {name: Tree(counts, (*self.path, name)) for name, counts in below.items()}

    @property
    def holds_folders(self) -> bool:
        return self.nested > self.loose


def read_layout(folders: Iterable[Folder], known: Collection[str] = ()) -> dict[Folder, Place]:
    """Class folder -> its class and split, given the folder of every photo.

    A folder named in `known` is a class, even if it looks like a wrapper or a split.
    """
    keys = {label_key(label) for label in known}
    tops = _unwrap(Tree(collections.Counter(folders)), keys, stop_at_split=True).children()
    places = {}
    if splits := _split_folders(tops, keys):
        for name in sorted(splits, key=lambda name: splits[name] != "train"):
            for label, tree in _unwrap(tops[name], keys).children().items():
                places[tree.path] = Place(label, splits[name])
            keys |= {label_key(place.label) for place in places.values()}
        return places
    inner = [(label, part) for label, tree in tops.items() for part in tree.children().values()]
    loose = any(tree.loose for tree in tops.values())
    if not loose and all(split_named(part.path[-1]) for _, part in inner):
        return {part.path: Place(label, split_named(part.path[-1])) for label, part in inner}
    return {tree.path: Place(label) for label, tree in tops.items()}


def _unwrap(tree: Tree, keys: set[str], stop_at_split: bool = False) -> Tree:
    while len(children := tree.children()) == 1:
        ((name, only),) = children.items()
        if label_key(name) in keys or not only.holds_folders:
            break
        if stop_at_split and split_named(name) and not any(map(split_named, only.children())):
            break
        tree = only
    return tree


def _split_folders(tops: dict[str, Tree], keys: set[str]) -> dict[str, str]:
    """Top folder -> split, or nothing if they are classes. "train" can be a vehicle."""
    splits = {
        name: split
        for name in tops
        if label_key(name) not in keys and (split := split_mentioned(name))
    }
    filled = {split for name, split in splits.items() if tops[name].holds_folders}
    if len(filled) > 1 or (filled and len(splits) == len(tops)):
        return splits
    exact = [name for name in splits if split_named(name)]
    if len(exact) == len(tops) > 1:
        raise UserError(f"{' and '.join(exact)} hold no class folders. Give each class a folder.")
    for name in exact:
        if tops[name].holds_folders and (len(tops) == 2 or len(exact) > 1):
            other = next(top for top in tops if top not in exact)
            raise UserError(
                f"Cannot tell whether {name!r}, beside {other!r}, is a split or a class. If a "
                f"split, rename {other!r} to val or test, or move it. If a class, pass --labels."
            )
    return {}
