# python run.py experiment=deep_nic trainer=auto
accelerator: auto
