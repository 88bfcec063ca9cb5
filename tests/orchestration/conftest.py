from support.stores import bucket, gcs, gcs_server, minio_server, s3  # noqa: F401
