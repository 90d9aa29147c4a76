"""A dataset being built beside its place, and published whole or not at all."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import re
import sys
import uuid
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from etils import epath

from beam_jobs.dataset import files, manifest, metadata, swap
from beam_jobs.dataset import rejected as rejection
from beam_jobs.dataset.current import stored_manifest
from beam_jobs.dataset.rejected import Rejected
from beam_jobs.dataset.shards import Shard
from beam_jobs.errors import UserError


class Draft:
    """Making one only picks paths. Entering it takes the lock, and leaving it cleans up.

    Attributes:
        path: Where the dataset will be.
        scratch: An absolute path or URL for whatever the driver and workers need to write.
    """

    def __init__(self, path: epath.PathLike) -> None:
        self.name = epath.Path(path).parent.name
        if not re.fullmatch(r"[a-z][a-z0-9_]*", self.name):
            raise UserError(
                f"TFDS cannot load a dataset named {self.name!r}. Use lower-case letters, "
                "digits and underscores, starting with a letter."
            )
        self._remote = files.is_remote(str(path))
        self.path = str(path) if self._remote else os.path.realpath(path)
        self._parent = str(epath.Path(self.path).parent)
        self._drafts = f"{self._parent}/.incomplete"
        self._lock_file = f"{self._parent}/.lock"
        self._own = f"{self._drafts}/{uuid.uuid4().hex}"
        self.scratch = f"{self._own}/scratch"

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            if not self._remote:
                self._lock(stack)
            self._finish_interrupted_swap()
            self._check_replaceable()
            # Remote storage has no lock. There this makes an earlier run fail before it publishes.
            files.remove_folder(self._drafts)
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
            files.remove_folder(self._drafts)

    def check_rejected(
        self, rejected: Iterable[Rejected], *, unusable: int, total: int, noun: str
    ) -> None:
        """Fails if over 5% and over 10 of `total` are unusable. Only then reads `rejected`."""
        if not rejection.too_many(unusable, total):
            return
        rest = iter(rejected)
        first = list(itertools.islice(rest, 3))
        rejection.write_rejected(self._parent, itertools.chain(first, rest))
        examples = "".join(f"\n  {item}" for item in first)
        raise UserError(
            f"{unusable:,} of {total:,} {noun} cannot be used, which is over "
            f"{rejection.MAX_SHARE:.0%}, so no dataset was written. For example:{examples}\n"
            f"Fix or remove them. They are listed in {self._parent}/{rejection.FILE_NAME}."
        )

    def publish(
        self,
        *,
        kind: Literal["images", "table"],
        source: str,
        shards: Iterable[Shard],
        rejected: Iterable[Rejected],
        found: int,
        details: dict[str, Any],
        info: Mapping[str, Any],
        report: str,
        extras: Mapping[str, bytes] | None = None,
    ) -> manifest.Manifest:
        """Replaces the dataset, if the records stored and rejected add up to those `found`.

        Args:
            source: From `describe_source`.
            shards: From `write_shard`, in any order. Empty ones are dropped.
            rejected: Everything left out, in the order to list it. Read once, as a stream.
            details: For the manifest. Plain JSON values.
            info: Arguments of `tfds.core.DatasetInfo`: `features` (a `FeaturesDict`),
                `supervised_keys`, `description` and so on.
            report: The text of report.html.
            extras: Further files to put beside the shards, by name.
        """
        folder = f"{self._own}/dataset"
        ordered = sorted(shard for shard in shards if shard.records)
        splits = {
            split: own
            for split in manifest.SPLITS
            if (own := [shard for shard in ordered if shard.split == split])
        }
        named = {
            metadata.shard_name(self.name, split, index, len(own)): shard
            for split, own in splits.items()
            for index, shard in enumerate(own)
        }
        stored = sum(shard.records for shard in named.values())
        listed = rejection.write_rejected(folder, rejected)
        if stored + listed != found:
            raise UserError(
                f"Found {found:,} items, but stored {stored:,} and rejected {listed:,}, so nothing "
                "was published. Run again, and report this if it repeats."
            )
        files.move_files(
            [shard.path for shard in named.values()], [f"{folder}/{name}" for name in named]
        )
        page = {"report.html": report.encode(errors="backslashreplace")}
        contents = {**metadata.tfds_files(self.name, splits, info), **page, **(extras or {})}
        for name, content in contents.items():
            files.write_bytes(f"{folder}/{name}", content)
        sizes = {file.name: file.size for file in files.list_files(folder)}
        if not files.stat_file(f"{self._own}/claim"):
            raise UserError(f"A later run took over {self.path}, so this one published nothing.")
        if any(sizes.get(name) != shard.size for name, shard in named.items()):
            raise UserError("A shard was cut short, so nothing was published. Is the disk full?")
        identity = [kind, details, [(shard.split, shard.digest) for shard in named.values()]]
        result = manifest.Manifest(
            kind=kind,
            fingerprint=hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest(),
            shards={
                split: {name: each.records for name, each in named.items() if each.split == split}
                for split in splits
            },
            details=details,
            source=source,
            files=sizes,
        )
        text = json.dumps(dataclasses.asdict(result), indent=1)
        files.write_bytes(f"{folder}/{manifest.FILE_NAME}", text.encode())
        self._check_replaceable()  # Again, since the job may have run for hours.
        files.write_bytes(f"{self._own}/ready", b"")
        self._swap(self._own)
        files.remove_file(f"{self._parent}/{rejection.FILE_NAME}")
        if metadata.is_in_catalogue(self.name):
            print(
                f"TFDS has a dataset of its own named {self.name}. To get yours, give the version: "
                f"tfds.load('{self.name}:{manifest.TFDS_VERSION}')."
            )
        return result

    def _lock(self, stack: contextlib.ExitStack) -> None:
        import filelock

        Path(self._parent).mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock_file)
        try:
            stack.enter_context(lock.acquire(blocking=False))
        except filelock.Timeout:
            print(f"Waiting for another run that is writing {self.path}", file=sys.stderr)
            stack.enter_context(lock.acquire())

    def _check_replaceable(self) -> None:
        """Fails if replacing the folder would lose someone's files."""
        present = stored_manifest(self.path)
        ours = {manifest.FILE_NAME, *present.files} if present else set()
        for file in files.list_files(self.path):
            if file.name not in ours and ("/" in file.name or not files.is_clutter(file.name)):
                raise UserError(
                    f"{self.path} holds {file.name}, which this job did not write and will not "
                    "replace. Move it away, or choose another dataset name or --data_dir."
                )

    def _swap(self, draft: str) -> None:
        (swap.swap_remote if self._remote else swap.swap_local)(f"{draft}/dataset", self.path)
        files.remove_file(f"{draft}/ready")

    def _finish_interrupted_swap(self) -> None:
        if stored_manifest(self.path):
            return
        for file in files.list_files(self._drafts):
            if file.name.endswith("/ready"):
                self._swap(f"{self._drafts}/{file.name.removesuffix('/ready')}")

    def _clean_up(self) -> None:
        self._finish_interrupted_swap()
        files.remove_folder(self._own if self._remote else self._drafts)
