"""Numeric CSV shards to TFRecords as the Beam guides teach it, on every core.

Usage: python stock_beam_csv.py 'GLOB' OUTPUT_PREFIX
One Beam element a row. It infers no types, keeps no statistics and checks nothing.
"""

import glob
import os
import sys
from collections.abc import Iterator

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner


class ToExample(beam.DoFn):
    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    def setup(self) -> None:
        # TFDS's copy of the Example message spares each worker the import of TensorFlow.
        from tensorflow_datasets.proto import tf_example_pb2, tf_feature_pb2

        self.example, self.feature = tf_example_pb2.Example, tf_feature_pb2

    def process(self, line: str) -> Iterator[bytes]:
        pb = self.feature
        values = {
            column: pb.Feature(float_list=pb.FloatList(value=[float(cell)]))
            for column, cell in zip(self.columns, line.split(","), strict=True)
        }
        yield self.example(features=pb.Features(feature=values)).SerializeToString()


if __name__ == "__main__":
    pattern, prefix = sys.argv[1:]
    with open(glob.glob(pattern)[0]) as shard:
        header = shard.readline().strip().split(",")
    options = PipelineOptions(
        [], direct_num_workers=os.cpu_count(), direct_running_mode="multi_processing"
    )
    with beam.Pipeline(runner=FnApiRunner(), options=options) as pipeline:
        _ = (
            pipeline
            | beam.io.ReadFromText(pattern, skip_header_lines=1)
            | beam.ParDo(ToExample(header))
            | beam.io.WriteToTFRecord(prefix)
        )
