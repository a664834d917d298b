# python run.py experiment=deep_nic optimizer=adamw
_target_: torch.optim.AdamW
lr: 0.001
weight_decay: 0.01
