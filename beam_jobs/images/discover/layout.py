"""What a photo's folders say of its class, its split and its group."""

import collections
import re
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.splits import split_mentioned, split_named
from beam_jobs.images.labels import label_key

Folder = tuple[str, ...]

FEWEST_GROUPS = 3  # One for each split.
_DEEPEST_GROUP = 3
_MANY_PHOTOS = 20  # Beside these, a folder of one photo is a stray.
_CONTAINER = r"(images?|imgs?|jpe?gs?|jpeg ?images|data|dataset|files)"
_ANY_CONTAINER = rf"({_CONTAINER}|photos|pictures|pics|set)"
_UNLABELLED = re.compile(
    rf"(no ?labels?|(un|not ?)(label+ed|sorted|classified|categori[sz]ed))( ?{_ANY_CONTAINER})?"
)
_WRAPPER = re.compile(rf"(all ?)?{_CONTAINER}")
_UNSORTED_SPLIT = re.compile(
    rf"(test|testing|val|validation|pred|predict)( ?{_ANY_CONTAINER})?"
    rf"|(train|training|valid) ?{_ANY_CONTAINER}|{_ANY_CONTAINER} (train|test|val)"
)


class Place(NamedTuple):
    label: str
    split: str | None = None
    above: Folder = ()  # A folder around the class's, which counts as its first subfolder.


class Tree:
    """Folders, and how many photos and bytes lie directly in each."""

    def __init__(self, contents: Mapping[Folder, tuple[int, int]], path: Folder = ()) -> None:
        self.path, self.contents = path, contents
        self.photos = sum(photos for photos, _ in contents.values())
        self.size = sum(size for _, size in contents.values())
        self.loose = contents.get(path, (0, 0))[0]
        self.holds_folders = self.photos > 2 * self.loose

    def children(self) -> dict[str, Tree]:
        below: dict[str, dict[Folder, tuple[int, int]]] = collections.defaultdict(dict)
        for folder, content in self.contents.items():
            if folder != self.path:
                below[folder[len(self.path)]][folder] = content
        return {name: Tree(own, (*self.path, name)) for name, own in below.items()}


class Layout:
    """Class folders, and how deep below them lie the subfolders that may be groups."""

    def __init__(self, places: Mapping[Folder, Place] | None = None) -> None:
        self.places = places or {}
        self.group_depth = 0
        self._depths = sorted({len(folder) for folder in self.places}, reverse=True)

    def find(self, folder: Folder) -> tuple[Place, Folder] | None:
        """The place of a folder's photos, and the rest of the folder's path."""
        for depth in self._depths:
            if place := self.places.get(folder[:depth]):
                return (place, place.above + folder[depth:]) if place.label.strip() else None
        return None

    def group_names(self, folders: Iterable[Folder]) -> set[str]:
        """Sets `group_depth` to the first level that has enough subfolders, and gives those."""
        found = [own for folder in folders if (own := self.find(folder))]
        for depth in range(1, _DEEPEST_GROUP + 1):
            pairs = {(place.label, "/".join(rest[:depth])) for place, rest in found}
            if has_enough_groups(pairs):
                self.group_depth = depth
                return {name for _, name in pairs if name}
        return set()


def has_enough_groups(pairs: Collection[tuple[str, str]], each: int = FEWEST_GROUPS) -> bool:
    """Given distinct (class, group) pairs, whether half the classes have `each` groups."""
    counts = collections.Counter(label for label, name in pairs if name)
    enough = sum(count >= each for count in counts.values())
    names = {name for _, name in pairs if name}
    return len(names) >= FEWEST_GROUPS and 2 * enough >= len({label for label, _ in pairs})


def is_unlabelled(name: str) -> bool:
    """Whether a folder or label says that its photos have no class, as CVAT's no_label does."""
    return bool(_UNLABELLED.fullmatch(_words(name)))


def read_layout(root: Tree, known: Collection[str] = ()) -> Layout:
    """A folder named in `known` is a class, even if it looks like a wrapper or a split."""
    keys = {label_key(label) for label in known}
    tops = _unwrap(root, keys, stop_at_split=True).children()
    places: dict[Folder, Place] = {}
    if splits := _split_folders(tops, keys):
        for name in sorted(splits, key=lambda name: splits[name] != "train"):
            inside = _unwrap(tops[name], keys).children()
            own = _classes(inside, keys, splits[name])
            # Keras wants a folder around unlabelled photos, so people make test/unknown.
            if len(inside) > 1 or not keys or keys & set(map(label_key, inside)):
                places |= own
            keys |= {label_key(place.label) for place in places.values()}
        return Layout(places | _masks(root))
    places = _classes(tops, keys)
    classes = {name: tree for name, tree in tops.items() if places[tree.path].label}
    return Layout(places | _splits_inside(classes) | _masks(root))


def _words(name: str) -> str:
    return " ".join(re.findall(r"[^\W\d_]+", name.lower()))


def _holds_no_class(name: str, keys: set[str]) -> bool:
    is_plain = any(
        kind.fullmatch(_words(name)) for kind in (_UNLABELLED, _WRAPPER, _UNSORTED_SPLIT)
    )
    return is_plain and label_key(name) not in keys


def _unwrap(tree: Tree, keys: set[str], stop_at_split: bool = False) -> Tree:
    """Goes into a folder that only wraps the class folders."""
    while inner := _wrapped(tree, keys):
        name = inner.path[-1]
        if label_key(name) in keys or not inner.holds_folders:
            break
        if stop_at_split and split_named(name) and not any(map(split_named, inner.children())):
            break
        tree = inner
    return tree


def _wrapped(tree: Tree, keys: set[str]) -> Tree | None:
    """A folder that is alone, but for strays, or that is named "images" and holds most photos."""
    children = tree.children()
    filled = [
        child
        for name, child in children.items()
        if child.holds_folders
        or not (_holds_no_class(name, keys) or (child.photos == 1 and tree.photos > _MANY_PHOTOS))
    ]
    if len(filled) == 1:
        return filled[0]
    for child in filled:
        if _WRAPPER.fullmatch(_words(child.path[-1])) and 2 * child.photos >= tree.photos:
            inside = child.children()
            is_split = any(split_mentioned(other.path[-1]) for other in filled)
            if len(inside) > 1 and inside.keys().isdisjoint(children) and not is_split:
                return child
    return None


def _classes(
    tops: dict[str, Tree], keys: set[str], split: str | None = None
) -> dict[Folder, Place]:
    """A place for each of these folders. One that is no class has an empty label."""
    plain = {name for name in tops if _holds_no_class(name, keys)}
    others, names = len(tops) - len(plain), keys | set(map(label_key, tops))
    below = {
        name: _unwrap(tree, names).children() if tree.holds_folders else {}
        for name, tree in tops.items()
    }
    # Classes and their subfolders may have the same names, as in 0/1/a.jpg and 1/2/b.jpg.
    flat = {name for name, inner in below.items() if not (inner.keys() - {name}) & tops.keys()}
    places = {}
    for name, tree in tops.items():
        # "test" may be a class beside "control", and "img1" beside "img2".
        beside = 2 if _UNSORTED_SPLIT.fullmatch(_words(name)) else min(1, len(tops) - 1)
        is_class = name not in plain or (others < beside and not is_unlabelled(name))
        places[tree.path] = Place(name if is_class else "", split)
        inner = below[name]
        again = [label for label in inner if label in flat and label != name]
        if label_key(name) in keys:
            continue
        own = split_mentioned(name)
        is_numbered_alike = all(map(str.isdecimal, [name, *again]))
        if len(again) >= max(2, len(inner) / 2) and not is_numbered_alike:
            # It holds the other classes again: as a split, as more photos, or unzipped twice.
            places[tree.path] = Place("")
            for label, part in inner.items():
                outer = tops.get(label)
                is_copy = outer and (outer.photos, outer.size) == (part.photos, part.size)
                places[part.path] = Place("" if is_copy and not own else label, own or split)
        elif 2 * sum(label_key(label) in keys for label in inner) > len(inner):
            # It is a person or a day, with a folder for each class.
            places[tree.path] = Place("")
            places |= {p.path: Place(label, own or split, (name,)) for label, p in inner.items()}
    return places


def _masks(root: Tree) -> dict[Folder, Place]:
    """A masks folder beside an images folder holds outlines of those photos, and no examples."""
    folders = {(path[:-1], path[-1].lower()): path for path in root.contents if path}
    return {
        path: Place("")
        for (parent, name), path in folders.items()
        if name in ("mask", "masks") and parent and (parent, "images") in folders
    }


def _splits_inside(classes: dict[str, Tree]) -> dict[Folder, Place]:
    """For tree/train and tree/test. One stray photo or folder neither makes nor breaks that."""
    parts = {label: _split_parts(tree) for label, tree in classes.items()}
    held_out = [
        sum(part.photos for part, split in own.items() if split != "train")
        for own in parts.values()
    ]
    in_full = any(len(set(own.values())) > 1 for own in parts.values())
    if not in_full and (sum(held_out) < 2 or 2 * sum(map(bool, held_out)) < len(classes)):
        return {}
    places: dict[Folder, Place] = {}
    for label, own in parts.items():
        places |= {part.path: Place(label, split) for part, split in own.items()}
        if "train" in own.values():
            places[classes[label].path] = Place("")
    return places


def _split_parts(tree: Tree) -> dict[Tree, str]:
    children = tree.children()
    parts = {part: split for name, part in children.items() if (split := split_named(name))}
    # Among other subfolders, Val and Dev are people.
    is_alone = set(parts.values()) == {"validation"} and len(children) > len(parts)
    return {} if is_alone else parts


def _split_folders(tops: dict[str, Tree], keys: set[str]) -> dict[str, str]:
    """Top folder -> split, or nothing if they are classes. "train" can be a vehicle."""
    splits = {
        name: split
        for name in tops
        if label_key(name) not in keys and (split := split_mentioned(name))
    }
    filled = {split for name, split in splits.items() if tops[name].holds_folders}
    others = [name for name in tops if name not in splits and not _holds_no_class(name, keys)]
    if "train" not in splits.values() and len(others) > 1:
        return {}
    if len(filled) > 1 or (filled and not any(tops[name].photos > 1 for name in others)):
        return splits
    exact = [name for name in splits if split_named(name) or _holds_no_class(name, keys)]
    if len(exact) == len(tops) > 1:
        raise UserError(
            f"{' and '.join(exact)} hold no class folders. Give each class a folder, or add a CSV "
            "of path,label."
        )
    for name in exact:
        if tops[name].holds_folders and (len(tops) == 2 or len(exact) > 1):
            raise UserError(
                f"Cannot tell whether {name!r}, beside {others[0]!r}, is a split or a class. If a "
                f"split, rename {others[0]!r} to val or test, or move it. If not, pass --labels."
            )
    return {}
