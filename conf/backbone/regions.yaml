# python run.py experiment=transformer_vba_rpa data=coco backbone=regions backbone.path=PATH
_target_: tuwen.vision.regions.RegionBackbone
source: files
name: regions
path: null  # a bottom-up TSV, or a folder of those or of an .npz for each photo
max_regions: 100
# There is no network for these to shape, whatever the experiment asks.
pretrained: false
finetune: false
image_size: null
grid_size: null
