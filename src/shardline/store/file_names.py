"""The files of an artifact that the report, or a published version, takes from the step that wrote them."""

REJECTED = "rejected.jsonl"
PROFILE = "profile.json"
PUBLISHED_PROFILE = f"published/{PROFILE}"
HISTORY = "history.json"
TRIALS = "trials.json"
METRICS = "metrics.json"
