# python run.py experiment=deep_nic optimizer=sgd
_target_: torch.optim.SGD
lr: 0.2
weight_decay: 0.0
momentum: 0.0
