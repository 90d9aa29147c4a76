"""Finding the photos of an input, with their classes. Opens no photo, and needs no Beam."""

import dataclasses
from collections.abc import Sequence

from beam_jobs.common.errors import quote_few
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.images.discover.describe import describe_input, no_photos
from beam_jobs.images.discover.listing import LeftOut
from beam_jobs.images.discover.photo import REPEATED, Photo, is_companion
from beam_jobs.options import PhotoOptions

__all__ = ["Found", "Photo", "find_photos", "is_companion"]


@dataclasses.dataclass
class Found:
    """Every file and every row of a list is in one of the first three."""

    photos: list[Photo] = dataclasses.field(default_factory=list)
    ignored: list[Rejected] = dataclasses.field(default_factory=list)  # Clutter and strays.
    unusable: list[Rejected] = dataclasses.field(default_factory=list)  # Faulty rows.
    notes: list[str] = dataclasses.field(default_factory=list)  # For the summary.
    certain_groups: bool = False  # As `Grouping.certain`.


def find_photos(
    input: str, known: Sequence[str] = (), options: PhotoOptions | None = None
) -> Found:
    """The labelled photos of a folder, a zip or lists, all in memory. There is at least one.

    Args:
        known: Class names. Labels are spelled as they are here, and a folder that has one of
            these names is a class, even if it is the only one or the input itself.
    """
    description = describe_input(input, options or PhotoOptions(), known)
    found, seen = Found(notes=description.notes, certain_groups=description.grouping.certain), set()
    for each in description.listing:
        if isinstance(each, LeftOut):
            (found.ignored if each.harmless else found.unusable).append(each.item)
        elif each.key in seen:
            found.ignored.append(Rejected(each.path, each.line, REPEATED))
        else:
            seen.add(each.key)
            found.photos.append(each)
    if not found.photos:
        raise no_photos(input, *found.unusable[:1])
    if unlabelled := [item.path for item in found.ignored if LeftOut(item).is_unlabelled]:
        found.notes.append(f"Left out, as they have no class: {quote_few(unlabelled, 3)}.")
    return found
