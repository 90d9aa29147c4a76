"""The `yoga_pose` builder: it finds the photos, and `beam_jobs.images` does the rest."""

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
        self._download_and_prepare(self._make_download_manager(download_dir, config), config)

    def _download_and_prepare(self, dl_manager: Any, download_config: Any) -> None:
        info = {
            "description": self.info.description,
            "citation": self.info.citation,
            "homepage": HOMEPAGE,
            "license": LICENCE,
        }
        job = PhotoJob(self._photos(dl_manager, download_config), info=info)
        ingest(job, self.data_path, _beam_flags(download_config))
        self.info.read_from_directory(self.data_dir)

    def _photos(self, dl_manager: Any, config: Any) -> str:
        manual = epath.Path(config.manual_dir or dl_manager.download_dir / "manual").expanduser()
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
    if options := config.beam_options:
        flags += options.from_dictionary(options.get_all_options(drop_default=True))._flags
    if runner := config.beam_runner:
        flags.append(f"--runner={runner if isinstance(runner, str) else type(runner).__name__}")
    return flags
