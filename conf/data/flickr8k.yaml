# python run.py experiment=deep_nic data=flickr8k data.root=PATH
_target_: datamodules.flickr8k.Flickr8kDataModule
name: flickr8k
root: data/flickr8k
language: en
