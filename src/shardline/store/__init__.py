"""URIs, artifacts and the cache. Nothing here relies on rename, which object stores lack."""
