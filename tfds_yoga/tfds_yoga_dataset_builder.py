"""The `yoga_pose` builder: it finds the photos, and `beam_jobs.images` does the rest."""

import json
from typing import Any

import tensorflow_datasets as tfds
from etils import epath

from beam_jobs.common.errors import UserError
from beam_jobs.dataset.manifest import TFDS_VERSION
from beam_jobs.images.job import SUPERVISED_KEYS, PhotoJob, features
from beam_jobs.ingest import ingest
from tfds_yoga.kaggle import HOMEPAGE, download

LICENCE = (
    "This package holds no photos and grants no rights to any. Read the terms on the homepage "
    "before you share the photos, or use them or a model trained on them commercially."
)


class YogaPose(tfds.core.dataset_builder.FileReaderBuilder):
    VERSION = tfds.core.Version(TFDS_VERSION)
    RELEASE_NOTES = {TFDS_VERSION: "First release."}  # noqa: RUF012
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
    Optional. To build without downloading, or from photos of your own, put a folder of class
    folders at `manual_dir/yoga_pose`, or a zip of one at `manual_dir/yoga_pose.zip`.
    The Kaggle set is at {HOMEPAGE}.
    """

    def _info(self) -> tfds.core.DatasetInfo:
        return self.dataset_info_from_configs(
            features=features(),  # The class names are read from the built dataset.
            supervised_keys=SUPERVISED_KEYS,
            homepage=HOMEPAGE,
            license=LICENCE,
        )

    def download_and_prepare(
        self, *, download_dir: Any = None, download_config: Any = None, **options: Any
    ) -> None:
        """Replaces TFDS's own, which takes no lock and deletes a dataset before rebuilding it."""
        config = download_config or tfds.download.DownloadConfig()
        if self.is_prepared() and not config.download_mode.overwrite_dataset:
            return
        if config.max_examples_per_split is not None:
            raise UserError("yoga_pose cannot cap its splits. Load a slice, such as train[:100].")
        if (form := options.get("file_format")) not in (None, "tfrecord", self.info.file_format):
            raise UserError(f"yoga_pose is stored as TFRecords, not as {form}.")
        self._build(download_dir or epath.Path(self.data_dir_root, "downloads"), config)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        self._build(dl_manager.download_dir, download_config)  # TFDS makes every builder have this.

    def _build(self, download_dir: Any, download_config: Any) -> None:
        info = {
            "description": self.info.description,
            "citation": self.info.citation,
            "homepage": HOMEPAGE,
            "license": LICENCE,
        }
        job = PhotoJob(self._photos(download_dir, download_config), info=info)
        ingest(job, self.data_path, _beam_flags(download_config))
        self.info.read_from_directory(self.data_dir)

    def _photos(self, download_dir: Any, config: Any) -> str:
        manual = epath.Path(config.manual_dir or epath.Path(download_dir, "manual")).expanduser()
        places = [manual / self.name, manual / f"{self.name}.zip"]
        if config.manual_dir:  # The default folder is shared with other datasets.
            places.append(manual)
        for place in places:
            if place.exists() and (not place.is_dir() or any(place.iterdir())):
                return str(place)

        try:
            return download()
        except OSError as error:
            raise UserError(
                f"Could not download the photos from Kaggle ({type(error).__name__}).\n"
                f"Get the zip from {HOMEPAGE} and save it as {places[1]}, or put a folder of "
                f"class folders at {places[0]}. Then try again."
            ) from error


def _beam_flags(config: Any) -> list[str]:
    flags = []
    given = config.beam_options.get_all_options(drop_default=True) if config.beam_options else {}
    for name, value in given.items():
        if isinstance(value, bool):
            flags.append(f"--{name}" if value else f"--no_{name}")
        elif value is not None:
            for item in value if isinstance(value, list) else [value]:
                flags.append(f"--{name}={json.dumps(item) if isinstance(item, dict) else item}")
    if runner := config.beam_runner:
        flags.append(f"--runner={runner if isinstance(runner, str) else type(runner).__name__}")
    return flags
