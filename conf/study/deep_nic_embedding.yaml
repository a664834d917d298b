# @package _global_
# python run.py -m study=deep_nic_embedding seed=0,1,2
# word2vec against embeddings learned from scratch.
defaults:
  - override /experiment: deep_nic

hydra:
  sweeper:
    params:
      model.embedding: word2vec,learned,one_hot
