# Settings of every backbone. backbone.source and backbone.name choose any other.
_target_: tuwen.vision.backbone.Backbone
source: ???  # torchvision, timm or transformers
name: ???
pretrained: true
weights: null  # a file to load in place of the published weights
image_size: null  # by default the backbone's own
grid_size: null  # pool the grid to this many regions a side
finetune: false  # a frozen backbone runs once, and its features are cached
precision: auto  # for prediction and the cache: bfloat16 where it is fast, otherwise float32
