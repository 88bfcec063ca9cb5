output "root" {
  description = "For `root` in a pipeline file."
  value       = "gs://${google_storage_bucket.artifacts.name}"
}

output "registry" {
  description = "For `resources.registry` in a pipeline file, and for `make images REGISTRY=...`."
  value       = "${var.region}-docker.pkg.dev/${var.project}/${google_artifact_registry_repository.images.repository_id}"
}

output "node_selector" {
  description = "For `train.kubernetes.node_selector`."
  value       = google_container_node_pool.gpus.node_config[0].labels
}
