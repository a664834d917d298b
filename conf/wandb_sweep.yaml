# wandb sweep conf/wandb_sweep.yaml, then the `wandb agent` command that it prints
# W&B reads this file, not Hydra. Add your data and preset to the command.
program: run.py
method: bayes
run_cap: 20
metric:
  name: best_val/cider
  goal: maximize
parameters:
  optimizer.lr:
    distribution: log_uniform_values
    min: 0.0002
    max: 0.02
  model.dropout:
    distribution: uniform
    min: 0.0
    max: 0.5
  model.depth:
    values: [1, 3, 5, 7]
command:
  - ${env}
  - ${interpreter}
  - ${program}
  - experiment=deep_nic
  - logger=wandb
  - ${args_no_hyphens}
