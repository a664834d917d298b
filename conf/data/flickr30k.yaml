# python run.py experiment=deep_nic data=flickr30k data.root=PATH
_target_: datamodules.karpathy.Flickr30kDataModule
name: flickr30k
root: data/flickr30k
language: en
