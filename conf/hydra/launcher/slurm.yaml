# python run.py -m study=deep_nic_depth seed=0,1,2 hydra/launcher=slurm hydra.launcher.partition=NAME
# One SLURM job for each run. It needs the slurm extra.
defaults:
  - submitit_slurm

nodes: ${trainer.num_nodes}
tasks_per_node: ${trainer.devices}  # Lightning wants a task for each device
gpus_per_node: ${trainer.devices}  # null on a partition with none
cpus_per_task: 4
mem_gb: 32
timeout_min: 720
signal_delay_s: 120  # this long before its time is up, a job saves a checkpoint and queues again
max_num_timeout: 20
