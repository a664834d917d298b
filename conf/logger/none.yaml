# python run.py experiment=deep_nic logger=none
csv: null
