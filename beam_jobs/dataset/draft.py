"""A dataset being built beside its place, and published whole or not at all."""

import contextlib
import dataclasses
import hashlib
import json
import re
import sys
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from etils import epath

from beam_jobs.common import files
from beam_jobs.common.errors import OtherRecords, UserError
from beam_jobs.dataset import manifest, metadata, rejected, swap
from beam_jobs.dataset.manifest import Manifest, read_manifest
from beam_jobs.dataset.shards import Shard
from beam_jobs.dataset.splits import SPLITS
from beam_jobs.images.schema import PhotoSchema
from beam_jobs.tables.schema import Schema

_RUN = re.compile(r"[0-9a-f]{32}")


@dataclasses.dataclass(frozen=True)
class Contents:
    """What a dataset holds beside its records."""

    schema: PhotoSchema | Schema
    # Arguments of `tfds.core.DatasetInfo`: `features`, `supervised_keys`, `description` and so on.
    info: Mapping[str, Any]
    report: str  # The text of report.html.
    summary: str  # For the terminal.
    # Further files to put beside the shards: name -> its bytes, piece by piece.
    extras: Mapping[str, Iterable[bytes]] = dataclasses.field(default_factory=dict)


class Draft:
    """Making one only picks paths. Entering it takes the lock, and leaving it cleans up.

    Attributes:
        path: Where the dataset will be.
        parent: The folder of that, which holds the drafts and the lock.
        scratch: An absolute path or URL for whatever the driver and workers need to write.
    """

    def __init__(self, path: files.PathLike) -> None:
        self.name = epath.Path(path).parent.name
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            raise UserError(
                f"TFDS cannot load a dataset named {self.name!r}. Use lower-case letters, "
                "digits and underscores, starting with a letter."
            )
        self._remote = files.is_remote(path)
        self.path = files.real_path(path)
        self.parent = str(epath.Path(self.path).parent)
        self._drafts = f"{self.parent}/.incomplete"
        self._lock_file = f"{self.parent}/.lock"
        self._own = f"{self._drafts}/{uuid.uuid4().hex}"
        self.scratch = f"{self._own}/scratch"

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if not self._remote:
                self._lock(stack)
            self._finish_interrupted_swap()
            self._check_replaceable()
            # A bucket has no lock. There this makes an earlier run fail before it publishes.
            self._remove_drafts()
            files.write_bytes(f"{self._own}/claim", b"")
            stack.callback(self._clean_up)
            self._exit = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._exit.close()

    def sweep(self) -> None:
        """For a run with nothing to build: removes what a killed run left, if no run is alive."""
        if self._remote or not Path(self._drafts).exists():
            return
        import filelock

        with contextlib.suppress(OSError), filelock.FileLock(self._lock_file, blocking=False):
            self._remove_drafts()

    def publish(
        self,
        shards: Iterable[Shard],
        left_out: Iterable[rejected.RejectedPart],
        contents: Contents,
        *,
        source: str,
        origin: str,
        only: str = "",
    ) -> Manifest:
        """Replaces the dataset. `shards` may come in any order, and empty ones are dropped."""
        folder = f"{self._own}/dataset"
        ordered = sorted(shard for shard in shards if shard.records)
        splits = {
            split: own for split in SPLITS if (own := [s for s in ordered if s.split == split])
        }
        named = {
            metadata.shard_name(self.name, split, index, len(own)): shard
            for split, own in splits.items()
            for index, shard in enumerate(own)
        }
        self._check_claim()
        files.move_files([each.path for each in named.values()], [f"{folder}/{n}" for n in named])
        with files.create_file(f"{folder}/{rejected.FILE_NAME}") as file:
            rejected.write_list(file, left_out)
        small = metadata.tfds_files(self.name, splits, contents.info)
        small["report.html"] = contents.report.encode(errors="backslashreplace")
        for name, pieces in {
            **{name: [own] for name, own in small.items()},
            **contents.extras,
        }.items():
            with files.create_file(f"{folder}/{name}") as file:
                for piece in pieces:
                    file.write(piece)
        sizes = {file.name: file.size for file in files.walk(folder)}
        self._check_claim()
        if any(sizes.get(name) != shard.size for name, shard in named.items()):
            raise UserError("A shard was cut short, so nothing was published. Is the disk full?")
        identity = [contents.schema.identity(), [(s.split, s.digest) for s in named.values()]]
        result = Manifest(
            kind="table" if isinstance(contents.schema, Schema) else "images",
            fingerprint=hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest(),
            shards={
                split: {name: each.records for name, each in named.items() if each.split == split}
                for split in splits
            },
            schema=contents.schema,
            source=source,
            origin=origin,
            files=sizes,
            digests={name: shard.digest for name, shard in named.items()},
        )
        if only and result.fingerprint != only:
            raise OtherRecords(f"The input gives other records than {self.name} had.")
        files.write_bytes(f"{folder}/{manifest.FILE_NAME}", result.to_bytes())
        for name in self._check_replaceable():  # Again, since the job may have run for hours.
            files.write_bytes(f"{folder}/{name}", files.read_bytes(f"{self.path}/{name}"))
        files.write_bytes(f"{self._own}/ready", b"")
        self._swap(self._own)
        return result

    def _lock(self, stack: contextlib.ExitStack) -> None:
        import filelock

        Path(self.parent).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock_file)
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except filelock.Timeout:
            print(f"Waiting for another run that is writing {self.path}", file=sys.stderr)
            stack.enter_context(lock.acquire())

    def _check_claim(self) -> None:
        if not files.stat_file(f"{self._own}/claim"):
            raise UserError(f"A later run took over {self.path}, so this one published nothing.")

    def _check_replaceable(self) -> list[str]:
        """Fails if the folder holds someone's files. Returns the hidden ones, which are kept."""
        present = read_manifest(self.path)
        ours = {manifest.FILE_NAME, *present.files} if present else set()
        others = [file for file in files.walk(self.path) if file.name not in ours]
        for file in others:
            if "/" in file.name or file.problem or not files.is_clutter(file.name):
                raise UserError(
                    f"{self.path} holds {file.name}, which this job did not write and will not "
                    "replace. Move it away, or choose another dataset name or --data_dir."
                )
        return [file.name for file in others]

    def _swap(self, draft: str) -> None:
        (swap.swap_remote if self._remote else swap.swap_local)(f"{draft}/dataset", self.path)
        files.remove_files([f"{draft}/ready"])

    def _finish_interrupted_swap(self) -> None:
        if read_manifest(self.path):
            return
        for file in files.list_files(self._drafts):
            if file.name.endswith("/ready"):
                self._swap(f"{self._drafts}/{file.name.removesuffix('/ready')}")

    def _remove_drafts(self) -> None:
        if self._remote:
            names = {file.name.partition("/")[0] for file in files.walk(self._drafts)}
        else:
            names = {path.name for path in Path(self._drafts).glob("*")}
        for run in filter(_RUN.fullmatch, names):
            files.remove_folder(f"{self._drafts}/{run}")
        if not self._remote:
            with contextlib.suppress(OSError):  # It is absent, or holds something else.
                Path(self._drafts).rmdir()

    def _clean_up(self) -> None:
        self._finish_interrupted_swap()
        if self._remote:  # The other drafts may be a later run's.
            files.remove_folder(self._own)
        else:
            self._remove_drafts()
