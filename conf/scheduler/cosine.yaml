# python run.py experiment=deep_nic scheduler=cosine
kind: cosine
