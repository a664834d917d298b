# python run.py experiment=deep_nic optimizer=adam
_target_: torch.optim.Adam
lr: 0.001
weight_decay: 0.0
