"""The TFRecord container and the tf.Example message, for sources, shards and written files alike."""
