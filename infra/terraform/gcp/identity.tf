data "google_project" "current" {
  project_id = var.project
}

locals {
  # Roles go straight to the Kubernetes service accounts, so they need no annotation and there is no key.
  pool       = "iam.googleapis.com/projects/${data.google_project.current.number}/locations/global/workloadIdentityPools/${var.project}.svc.id.goog"
  principals = { for account in var.service_accounts : account => "principal://${local.pool}/subject/ns/${var.namespace}/sa/${account}" }

  # gcsfs reads a bucket's own metadata, which the object roles do not allow.
  roles = merge(
    { for bucket in var.source_buckets : bucket => ["objectViewer", "legacyBucketReader"] },
    { (var.bucket) = ["objectUser", "legacyBucketReader"] },
  )
  grants = flatten([
    for bucket, roles in local.roles : [
      for pair in setproduct(roles, tolist(var.service_accounts)) : { bucket = bucket, role = pair[0], account = pair[1] }
    ]
  ])
}

resource "google_storage_bucket_iam_member" "steps" {
  for_each   = { for grant in local.grants : "${grant.bucket}/${grant.role}/${grant.account}" => grant }
  bucket     = each.value.bucket
  role       = "roles/storage.${each.value.role}"
  member     = local.principals[each.value.account]
  depends_on = [google_storage_bucket.artifacts]
}
