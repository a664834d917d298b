# python run.py experiment=dfgan_cbam optimizer=adam_gan
# Adam without momentum.
_target_: torch.optim.Adam
lr: 0.0001
betas: [0.0, 0.9]
weight_decay: 0.0
