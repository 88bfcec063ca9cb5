"""The bridge to tensorflow-transform. Importing it changes `tf.keras`, so it runs in a process of its own."""
