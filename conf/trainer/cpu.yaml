# python run.py experiment=deep_nic trainer=cpu
accelerator: cpu
