# A CPU head, and up to 8 GPU workers that are started on demand. It costs money until `ray down`.
cluster_name: rllib-parse
max_workers: 8
idle_timeout_minutes: 5
provider:
  type: gcp
  region: us-central1
  availability_zone: us-central1-a
  project_id: YOUR_PROJECT
  cache_stopped_nodes: false # Terminate idle nodes, whose disks would go on costing.
auth:
  ssh_user: ubuntu
auth_mode: token

# Run `ray up` from the root of the checkout.
file_mounts: {"~/rllib-parse": "."}
rsync_filter: [.gitignore]
rsync_exclude: ["**/.git", "**/.git/**"]

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0} # Trials go to the workers.
    node_config:
      machineType: n2-standard-4
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 120
            # A Deep Learning VM family on Ubuntu 24.04, with a driver of 580 or later.
            sourceImage: projects/deeplearning-platform-release/global/images/family/YOUR_IMAGE_FAMILY
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      machineType: n1-standard-4
      disks: *disks
      guestAccelerators:
        - {acceleratorType: nvidia-tesla-t4, acceleratorCount: 1}
      scheduling:
        - onHostMaintenance: TERMINATE
      # `ray up` makes this account. It must also be let read the bucket's metadata: see docs/scaling.md.
      serviceAccounts:
        - email: ray-autoscaler-sa-v1@YOUR_PROJECT.iam.gserviceaccount.com
          scopes: [https://www.googleapis.com/auth/cloud-platform]

setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
  - bash ~/rllib-parse/cluster/setup.sh google-api-python-client cryptography
head_setup_commands: [] # Ray's default would downgrade google-api-python-client to 1.7.8.

# The dashboard, which also takes jobs, listens on loopback only. `ray dashboard` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  # Google's images are reported to export NCCL_NET=gIB in login shells, which fails on a T4.
  - env -u NCCL_NET ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
