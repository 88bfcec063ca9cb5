resource "google_storage_bucket" "artifacts" {
  project                     = var.project
  name                        = var.bucket
  location                    = var.region
  uniform_bucket_level_access = true
  public_access_prevention    = "enforced"

  # Otherwise every checkpoint that is replaced is kept, and paid for, for a week.
  soft_delete_policy {
    retention_duration_seconds = 0
  }

  lifecycle_rule {
    condition {
      age = 1
    }
    action {
      type = "AbortIncompleteMultipartUpload"
    }
  }

  dynamic "lifecycle_rule" {
    for_each = var.expiry_days
    content {
      condition {
        age            = lifecycle_rule.value
        matches_prefix = [lifecycle_rule.key]
      }
      action {
        type = "Delete"
      }
    }
  }
}

resource "google_artifact_registry_repository" "images" {
  project       = var.project
  location      = var.region
  repository_id = var.name
  format        = "DOCKER"

  cleanup_policies {
    id     = "untagged"
    action = "DELETE"
    condition {
      tag_state  = "UNTAGGED"
      older_than = "604800s"
    }
  }
}

# A warning and no more: a rule on how long data may be held can outweigh it.
check "artifacts_do_not_expire" {
  assert {
    condition     = !anytrue([for prefix in keys(var.expiry_days) : can(regex("^$|(^|/)(ingest|table|join|transform|train|export)/?$", prefix))])
    error_message = "expiry_days deletes artifacts by age alone, also those that a published model still needs. Leave their prefixes out, and run `shardline clean`."
  }
}
