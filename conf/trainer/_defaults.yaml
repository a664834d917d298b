# Settings of every trainer. +trainer.NAME=... passes any other argument to Lightning's Trainer.
_target_: pytorch_lightning.Trainer
default_root_dir: ${run_dir}
accelerator: auto
devices: 1  # on each machine
num_nodes: 1  # machines
strategy: auto
precision: auto  # bf16-mixed where bfloat16 is fast, otherwise 32-true
max_epochs: 30
max_steps: -1
max_time: null  # such as 00:01:00:00 for an hour
gradient_clip_val: 5.0  # on the gradient's norm; null is off
accumulate_grad_batches: 1
check_val_every_n_epoch: 1
limit_train_batches: null
limit_val_batches: null
num_sanity_val_steps: 0
log_every_n_steps: 50
enable_progress_bar: auto  # auto shows it only in a terminal
enable_model_summary: false
deterministic: null
profiler: null
