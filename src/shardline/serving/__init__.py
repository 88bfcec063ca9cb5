"""`shardline serve`: predictions over HTTP. This file imports nothing, so that the command line stays light."""
