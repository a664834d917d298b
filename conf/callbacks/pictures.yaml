# python run.py experiment=dfgan_cbam 'callbacks.picture_samples.prompts=["a red circle"]'
defaults:
  - default

early_stopping: null  # a GAN's scores stall and recover
samples: null
validate_at_end:
  first_epoch: true
picture_samples:
  _target_: callbacks.picture_samples.PictureSamples
  folder: ${run_dir}/samples
  prompts: null  # by default the first `count` validation captions
  count: 8
