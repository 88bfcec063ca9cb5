output "root" {
  description = "For `root` in a pipeline file."
  value       = "s3://${aws_s3_bucket.artifacts.bucket}"
}

output "registry" {
  description = "For `resources.registry` in a pipeline file, and for `make images REGISTRY=...`."
  value       = one(distinct([for repository in aws_ecr_repository.images : dirname(repository.repository_url)]))
}

output "node_selector" {
  description = "For `train.kubernetes.node_selector`."
  value       = { "shardline/pool" = aws_eks_node_group.gpus.labels["shardline/pool"] }
}
