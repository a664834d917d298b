# python run.py experiment=deep_nic trainer=ddp_cpu
accelerator: cpu
strategy: ddp
devices: 2
