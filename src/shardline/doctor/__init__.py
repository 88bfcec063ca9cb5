"""`shardline doctor`: checking the store, the source and the cluster before a first run."""
