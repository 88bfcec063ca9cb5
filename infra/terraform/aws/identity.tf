data "aws_partition" "current" {}

data "aws_eks_cluster" "existing" {
  name = var.cluster
}

locals {
  arn     = "arn:${data.aws_partition.current.partition}"
  sources = [for bucket in var.source_buckets : "${local.arn}:s3:::${bucket}"]
}

data "aws_iam_policy_document" "pods_may_assume" {
  statement {
    actions = ["sts:AssumeRole", "sts:TagSession"]
    principals {
      type        = "Service"
      identifiers = ["pods.eks.amazonaws.com"]
    }
    condition {
      test     = "StringEquals"
      variable = "aws:RequestTag/eks-cluster-arn"
      values   = [data.aws_eks_cluster.existing.arn]
    }
    condition {
      test     = "StringEquals"
      variable = "aws:RequestTag/kubernetes-namespace"
      values   = [var.namespace]
    }
  }
}

data "aws_iam_policy_document" "buckets" {
  statement {
    actions   = ["s3:GetBucketLocation", "s3:ListBucket"]
    resources = concat([aws_s3_bucket.artifacts.arn], local.sources)
  }
  statement {
    actions   = ["s3:GetObject"]
    resources = formatlist("%s/*", concat([aws_s3_bucket.artifacts.arn], local.sources))
  }
  statement {
    actions   = ["s3:AbortMultipartUpload", "s3:DeleteObject", "s3:PutObject"]
    resources = ["${aws_s3_bucket.artifacts.arn}/*"]
  }
}

resource "aws_iam_role" "steps" {
  name               = "${var.name}-steps"
  assume_role_policy = data.aws_iam_policy_document.pods_may_assume.json
}

resource "aws_iam_role_policy" "buckets" {
  name   = "buckets"
  role   = aws_iam_role.steps.id
  policy = data.aws_iam_policy_document.buckets.json
}

resource "aws_eks_pod_identity_association" "steps" {
  for_each        = var.service_accounts
  cluster_name    = var.cluster
  namespace       = var.namespace
  service_account = each.key
  role_arn        = aws_iam_role.steps.arn
}
