# python run.py experiment=deep_nic optimizer=ranger
_target_: pytorch_optimizer.Ranger
lr: 0.0004
weight_decay: 0.0
