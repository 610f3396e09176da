# A CPU head, and up to 8 GPU workers that are started on demand. It costs money until `ray down`.
# Make the two instance profiles first, with aws-roles.yaml.
cluster_name: rllib-parse
max_workers: 8
idle_timeout_minutes: 5
provider:
  type: aws
  region: us-west-2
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
      InstanceType: m6i.xlarge
      # Your region's Deep Learning Base GPU AMI on Ubuntu 24.04, with a driver of 580 or later.
      ImageId: &image YOUR_AMI
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 120}}
      # Ray's own role for a head lacks iam:PassRole, and so could start no worker that has a profile.
      IamInstanceProfile: {Name: rllib-parse-head}
  gpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g5.xlarge
      ImageId: *image
      BlockDeviceMappings: *disk
      IamInstanceProfile: {Name: rllib-parse-worker} # To write to the bucket of --storage.

setup_commands:
  - sudo apt-get -o DPkg::Lock::Timeout=600 update && sudo apt-get -o DPkg::Lock::Timeout=600 install -y python3-venv
  - bash ~/rllib-parse/cluster/setup.sh boto3
head_setup_commands: []

# The dashboard, which also takes jobs, listens on loopback only. `ray dashboard` tunnels to it.
head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
