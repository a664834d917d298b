# python run.py experiment=deep_nic logger=wandb logger.wandb.project=mine
wandb:
  _target_: tuwen.experiment.loggers.WandB
  save_dir: ${run_dir}
  project: ${oc.env:WANDB_PROJECT,tuwen}
  entity: null
  name: ${name}-${seed}
  group: null  # a sweep names it after its folder
  tags: []
  mode: null  # offline records for a later `wandb sync`; null follows WANDB_MODE
  settings:  # how many seconds to wait for a server that does not answer
    init_timeout: 60
    finish_timeout: 600
