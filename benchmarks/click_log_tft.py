"""The click-log job on tensorflow-transform, set up for speed: Arrow batches from end to end, one worker, no gzip.

It neither splits nor shuffles, so it does less than Shardline does.
"""

import sys

import apache_beam as beam
import tensorflow as tf
import tensorflow_transform as tft
import tensorflow_transform.beam as tft_beam
from apache_beam.io.filesystem import CompressionTypes
from tfx_bsl.public import tfxio

INTEGERS = [f"i{n}" for n in range(1, 14)]
CATEGORIES = [f"c{n}" for n in range(1, 27)]
BATCH = 10_000


def dense(values, default):
    column = tf.SparseTensor(values.indices, values.values, [values.dense_shape[0], 1])
    return tf.sparse.to_dense(column, default)[:, 0]


def preprocessing_fn(inputs):
    outputs = {"label": dense(inputs["label"], 0)}
    for name in INTEGERS:
        outputs[name] = tft.scale_to_z_score(tf.math.log1p(tf.cast(dense(inputs[name], 0), tf.float32)))
    for name in CATEGORIES:
        outputs[name] = tft.compute_and_apply_vocabulary(
            dense(inputs[name], ""), frequency_threshold=5, vocab_filename=name
        )
    return outputs


def main(source: str, out: str) -> None:
    types = dict.fromkeys(["label", *INTEGERS], tf.int64) | dict.fromkeys(CATEGORIES, tf.string)
    schema = tft.DatasetMetadata.from_feature_spec({name: tf.io.VarLenFeature(kind) for name, kind in types.items()})
    csv = tfxio.CsvTFXIO(source, list(types), telemetry_descriptors=["peer"], schema=schema.schema, skip_header_lines=1)
    with beam.Pipeline(runner="FnApiRunner") as pipeline, tft_beam.Context(f"{out}/temp", desired_batch_size=BATCH):
        rows = pipeline | csv.BeamSource(BATCH)
        analyze = tft_beam.AnalyzeAndTransformDataset(preprocessing_fn, output_record_batches=True)
        transformed, _ = (rows, csv.TensorAdapterConfig()) | analyze
        records = transformed | tft_beam.EncodeTransformedDataset()
        records | beam.io.WriteToTFRecord(f"{out}/part", compression_type=CompressionTypes.UNCOMPRESSED)


if __name__ == "__main__":
    main(*sys.argv[1:])
