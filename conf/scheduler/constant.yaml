# python run.py experiment=deep_nic scheduler=constant
kind: constant
