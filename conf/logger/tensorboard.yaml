# python run.py experiment=deep_nic logger=tensorboard
# Then: tensorboard --logdir runs. It needs the extra: pip install -e '.[tensorboard]'
tensorboard:
  _target_: tuwen.experiment.loggers.TensorBoard
  save_dir: ${run_dir}
  name: tensorboard
  version: ""
  default_hp_metric: false
