variable "cluster" {
  description = "The name of an existing EKS cluster, with the Pod Identity Agent add-on."
  type        = string
}

variable "subnet_ids" {
  description = "Where the GPU nodes go. One subnet keeps the workers' traffic within a zone."
  type        = list(string)
}

variable "gpu_instance_types" {
  description = "The GPU nodes' instance types."
  type        = list(string)
  default     = ["g6.2xlarge"]
}

variable "images" {
  description = "An image repository is created for each."
  type        = set(string)
  default     = ["beam-worker", "data", "databases", "onnx", "serve", "tensorflow", "tensorflow-cuda", "torch"]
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
