# @package _global_
# python run.py -m study=deep_nic_search
# Optuna looks for the best validation score. It needs the optuna extra.
defaults:
  - override /experiment: deep_nic
  - override /hydra/sweeper: optuna

hydra:
  sweeper:
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0  # so that the same command proposes the same trials, and skips the finished ones
    params:
      optimizer.lr: tag(log, interval(0.0002, 0.2))
      model.dropout: interval(0.0, 0.5)
      model.depth: range(1, 8)
