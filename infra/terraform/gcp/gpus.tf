resource "google_service_account" "nodes" {
  project      = var.project
  account_id   = "${var.name}-gpu-nodes"
  display_name = "GPU nodes for ${var.name}"
}

resource "google_project_iam_member" "nodes" {
  project = var.project
  role    = "roles/container.defaultNodeServiceAccount"
  member  = google_service_account.nodes.member
}

resource "google_artifact_registry_repository_iam_member" "nodes" {
  project    = var.project
  location   = var.region
  repository = google_artifact_registry_repository.images.name
  role       = "roles/artifactregistry.reader"
  member     = google_service_account.nodes.member
}

# GKE itself taints these nodes with nvidia.com/gpu, which workers with GPUs tolerate.
resource "google_container_node_pool" "gpus" {
  project        = var.project
  cluster        = var.cluster
  location       = var.cluster_location
  name           = "${var.name}-gpus"
  node_locations = [var.gpu_zone]

  autoscaling {
    total_min_node_count = 0
    total_max_node_count = var.max_gpu_nodes
  }

  node_config {
    machine_type    = var.gpu_machine.type
    spot            = var.spot
    disk_size_gb    = 100
    service_account = google_service_account.nodes.email
    oauth_scopes    = ["https://www.googleapis.com/auth/cloud-platform"]
    labels          = { "shardline/pool" = "gpu" }

    guest_accelerator {
      type  = var.gpu_machine.gpu
      count = var.gpu_machine.gpus
      gpu_driver_installation_config {
        gpu_driver_version = "LATEST"
      }
    }

    workload_metadata_config {
      mode = "GKE_METADATA"
    }

    gvnic {
      enabled = true
    }
  }
}
