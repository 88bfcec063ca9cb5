variable "project" {
  description = "The project of the cluster, and of all that is created."
  type        = string
}

variable "region" {
  description = "The region of the bucket and the image repository."
  type        = string
}

variable "cluster" {
  description = "The name of an existing GKE Standard cluster, with Workload Identity Federation enabled."
  type        = string
}

variable "cluster_location" {
  description = "The cluster's region or zone."
  type        = string
}

variable "gpu_zone" {
  description = "The zone of the GPU nodes. One zone keeps the workers' traffic within it."
  type        = string
}

variable "gpu_machine" {
  description = "The GPU nodes' machine type, and the GPUs that each has."
  type        = object({ type = string, gpu = string, gpus = number })
  default     = { type = "g2-standard-8", gpu = "nvidia-l4", gpus = 1 }
}

variable "bucket" {
  description = "The name of the bucket to create for artifacts."
  type        = string
}

variable "name" {
  description = "Starts the name of everything else that is created."
  type        = string
  default     = "shardline"
}

variable "namespace" {
  description = "The Kubernetes namespace in which the steps run."
  type        = string
  default     = "shardline"
}

variable "service_accounts" {
  description = "The Kubernetes service accounts that may use the bucket."
  type        = set(string)
  default     = ["shardline"]
}

variable "source_buckets" {
  description = "Existing buckets that pipelines may read."
  type        = set(string)
  default     = []
}

variable "bigquery_datasets" {
  description = "Existing BigQuery datasets that pipelines may read, as DATASET or PROJECT.DATASET."
  type        = set(string)
  default     = []
}

variable "bigquery_projects" {
  description = "The projects that `bigquery://PROJECT` sources name, where their queries run and are billed. By default, those of the datasets."
  type        = set(string)
  default     = null
}

variable "expiry_days" {
  description = "How long objects are kept, by prefix, with the bucket itself as the artifact root. Artifacts are left to `shardline clean`, which knows which are still needed."
  type        = map(number)
  default = {
    "_scratch/"     = 3
    "_checkpoints/" = 14
    "_partitions/"  = 60
  }
}

variable "max_gpu_nodes" {
  description = "The pool grows from no nodes to this many."
  type        = number
  default     = 4
}

variable "spot" {
  description = "Use spot machines. Training resumes from its checkpoint when one is taken back."
  type        = bool
  default     = false
}
