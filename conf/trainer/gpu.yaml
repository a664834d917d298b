# python run.py experiment=deep_nic trainer=gpu
accelerator: gpu
