"""TFRecord files of tf.Example or tf.SequenceExample, read and written without TensorFlow."""
