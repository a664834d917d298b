# python run.py experiment=transformer_vba_rpa data=coco backbone=regions backbone.path=PATH
_target_: tuwen.vision.regions.RegionBackbone
source: files
name: regions
path: null  # a bottom-up TSV, or a folder of those or of an .npz for each photo
max_regions: 100
# The features are precomputed, so these override any values that the experiment sets.
pretrained: false
finetune: false
image_size: null
grid_size: null
