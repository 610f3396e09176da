# A lab's own machines, reached by ssh. `ray up` stops every Ray process of this user on them.
cluster_name: rllib-parse-lab
provider:
  type: local
  head_ip: HEAD_ADDRESS
  worker_ips: [WORKER_ADDRESS]
auth:
  ssh_user: YOUR_USER
  ssh_private_key: ~/.ssh/id_ed25519
auth_mode: token

# Run `ray up` from the root of the checkout.
file_mounts: {"~/rllib-parse": "."}
rsync_filter: [.gitignore]
rsync_exclude: ["**/.git", "**/.git/**"]

setup_commands:
  - bash ~/rllib-parse/cluster/setup.sh

# The dashboard, which also takes jobs, listens on loopback only. `ray dashboard` tunnels to it.
head_start_ray_commands:
  - ray stop
  # The newer autoscaler takes a lab's head for a worker, and so leaves one of the real workers out.
  - >-
    RAY_enable_autoscaler_v2=0
    ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
