data "aws_iam_policy_document" "nodes_may_assume" {
  statement {
    actions = ["sts:AssumeRole"]
    principals {
      type        = "Service"
      identifiers = ["ec2.amazonaws.com"]
    }
  }
}

resource "aws_iam_role" "nodes" {
  name               = "${var.name}-gpu-nodes"
  assume_role_policy = data.aws_iam_policy_document.nodes_may_assume.json
}

resource "aws_iam_role_policy_attachment" "nodes" {
  for_each   = toset(["AmazonEC2ContainerRegistryPullOnly", "AmazonEKSWorkerNodePolicy", "AmazonEKS_CNI_Policy"])
  role       = aws_iam_role.nodes.name
  policy_arn = "${local.arn}:iam::aws:policy/${each.key}"
}

resource "aws_eks_node_group" "gpus" {
  cluster_name    = var.cluster
  node_group_name = "${var.name}-gpus"
  node_role_arn   = aws_iam_role.nodes.arn
  subnet_ids      = var.subnet_ids
  ami_type        = "AL2023_x86_64_NVIDIA"
  instance_types  = var.gpu_instance_types
  capacity_type   = var.spot ? "SPOT" : "ON_DEMAND"
  # The CUDA images are several gigabytes each.
  disk_size = 100
  # The second is how NVIDIA's device plugin knows where to run.
  labels = { "shardline/pool" = "gpu", "nvidia.com/gpu.present" = "true" }

  scaling_config {
    min_size     = 0
    desired_size = 0
    max_size     = var.max_gpu_nodes
  }

  # Workers with GPUs tolerate this, and nothing else should keep a GPU node alive.
  taint {
    key    = "nvidia.com/gpu"
    value  = "present"
    effect = "NO_SCHEDULE"
  }

  lifecycle {
    # The autoscaler sets it.
    ignore_changes = [scaling_config[0].desired_size]
  }

  depends_on = [aws_iam_role_policy_attachment.nodes]
}
