# python run.py experiment=chinese_caption_dual_att data=flickr8k_cn data.root=PATH
_target_: datamodules.flickr8k_cn.Flickr8kCNDataModule
name: flickr8k_cn
root: data/flickr8k
language: zh
captions: written  # baidu or google (machine-translated), or human_translated (the test split only)
test_captions: null  # another kind for the test references
