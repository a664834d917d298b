# python run.py experiment=deep_nic scheduler=step
kind: step
