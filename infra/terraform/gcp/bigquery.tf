locals {
  # A project's id may itself hold a dot, as in example.com:shop, and a dataset's may not.
  datasets = {
    for name in var.bigquery_datasets : name => {
      project = try(regex("^(.+)[.]", name)[0], var.project)
      dataset = regex("[^.]+$", name)
    }
  }
  query_projects = var.bigquery_projects != null ? var.bigquery_projects : toset(values(local.datasets)[*].project)

  # ingest runs a query as a job, and streams its result through the Storage Read API.
  query_roles = ["jobUser", "readSessionUser"]
  query_grants = [
    for grant in setproduct(local.query_projects, local.query_roles, var.service_accounts) :
    { project = grant[0], role = grant[1], account = grant[2] }
  ]
  dataset_grants = [
    for grant in setproduct(var.bigquery_datasets, var.service_accounts) : { dataset = grant[0], account = grant[1] }
  ]
}

resource "google_project_iam_member" "queries" {
  for_each = { for grant in local.query_grants : "${grant.project}/${grant.role}/${grant.account}" => grant }
  project  = each.value.project
  role     = "roles/bigquery.${each.value.role}"
  member   = local.principals[each.value.account]
}

# Unlike google_bigquery_dataset_iam_member, this leaves the dataset's authorized views in place.
resource "google_bigquery_dataset_access" "sources" {
  for_each   = { for grant in local.dataset_grants : "${grant.dataset}/${grant.account}" => grant }
  project    = local.datasets[each.value.dataset].project
  dataset_id = local.datasets[each.value.dataset].dataset
  role       = "READER"
  iam_member = local.principals[each.value.account]
}
