"""Photos to TFRecords as the TFDS and Beam guides teach it, on every core.

Usage: python stock_tfds_photos.py PHOTOS DATA_DIR
One Beam element a photo: turn it upright, shrink it to 256 px, encode it as JPEG.
It finds no copies, makes no splits and writes no report.
"""

import os
import sys
from pathlib import Path

import apache_beam as beam
import tensorflow_datasets as tfds
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


def to_example(path: str) -> tuple[str, dict]:
    import io
    import os

    from PIL import Image, ImageOps

    photo = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    scale = min(1, 256 / max(photo.size))
    size = [max(1, round(side * scale)) for side in photo.size]
    encoded = io.BytesIO()
    photo.resize(size, Image.Resampling.BILINEAR).save(encoded, "JPEG", quality=90)
    return path, {"image": encoded.getvalue(), "label": os.path.basename(os.path.dirname(path))}


class StockPhotos(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, photos: Path, data_dir: str) -> None:
        self.paths = sorted(photos.glob("*/*"))
        super().__init__(data_dir=data_dir)

    def _info(self) -> tfds.core.DatasetInfo:
        names = sorted({path.parent.name for path in self.paths})
        features = {"image": tfds.features.Image(), "label": tfds.features.ClassLabel(names=names)}
        return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> beam.PTransform:
        return beam.Create(list(map(str, self.paths))) | beam.Map(to_example)


if __name__ == "__main__":
    options = PipelineOptions(
        [], direct_num_workers=os.cpu_count(), direct_running_mode="multi_processing"
    )
    builder = StockPhotos(Path(sys.argv[1]), sys.argv[2])
    builder.download_and_prepare(
        download_config=tfds.download.DownloadConfig(
            beam_runner=FnApiRunner(), beam_options=options
        )
    )
    print(builder.info.splits["train"].num_examples, "examples")
