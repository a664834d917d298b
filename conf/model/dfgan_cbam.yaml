# @package _global_
# python run.py experiment=dfgan_cbam
task: picture
monitor: auto  # the Fréchet distance on validation
crop_room: 1.1875  # with data.augment, photos are kept this much larger and cropped at random

model:
  _target_: lightning_modules.dfgan_cbam.DFGANCBAM
  image_size: 256  # 32, 64 or 128
  width: 64  # the generator's channels at full size
  discriminator_width: ${model.width}
  noise_size: 100
  conditioning_augmentation: true
  condition_size: 100
  kl_weight: 1.0
  cbam: true
  gates: true  # each residual branch starts at zero, behind a learned gate, as in DF-GAN
  penalty: true  # the matching-aware gradient penalty
  discriminator_lr_scale: 4.0  # its learning rate, in multiples of optimizer.lr
  # Departures from the paper
  average: 0.0  # the decay of an averaged generator, such as 0.999, which then generates the pictures
  augment: []  # augmentations of the discriminator's input: any of colour, brightness, warp, translation and cutout
  penalty_every: 1  # apply the penalty once in this many steps, with that many times the weight
  noise_in_blocks: false  # every affine layer is conditioned on the noise as well as the text
  cbam_residual: false  # a skip connection around CBAM, whose attention can saturate at zero without `gates`
  tanh: true  # false leaves the output linear: on white backgrounds tanh saturates and learning stops
  batch_norm: false  # in the generator, before the affine layers and the output
  light_blocks: false  # one affine layer before each convolution, and no block at 4 x 4
  mirror: false  # the noise mirrors half the pictures, so the generator need learn only one side
  background_weight: 0.0  # the weight of a loss that ties the background's colour to the noise, not the text
  discriminator: one_way  # projected: heads on a frozen network's features
  projection:  # the frozen network of the projected discriminator
    name: resnet18.a1_in1k  # from timm, with four stages
    second: null  # another one, with heads of its own
    pretrained: true
    size: null  # the input size; by default 1.5 times image_size, and at most 224
    whole_picture: true  # add two heads that score the whole picture to those that score each position
  matching_weight: 0.0  # the weight of a contrastive picture-sentence loss, for the projected discriminator
  code_size: 0  # the numbers in a photo's code, from which the generator learns to redraw it; 0 is off
  semantic_code_size: 0  # more numbers in a code, which say what the photo shows; unused if code_size is 0
  redrawing_weight: 5.0  # of the distance from a redrawn picture to its photo
  typical_share: 1.0  # pictures start from the codes of this share of the training photos, the most typical

text_encoder:
  source: lstm  # or a frozen one: transformers, by its name, or attngan, from its two files
  name: null
  file: null  # AttnGAN's text_encoder200.pth
  vocabulary: null  # its captions.pickle
  standardize: false  # a departure: sentences get mean 0 and variance 1 over the training captions
  multilingual: null  # a sentence encoder by hub name, through which an English painter reads any language
  # The rest are for lstm, which is trained against `backbone` when first needed.
  module:
    _target_: lightning_modules.text_encoder.TextEncoderModule
  word_size: 300
  size: 256
  dropout: 0.5
  lr: 0.002
  batch_size: 48
  max_epochs: 200
  patience: 10
  seed: 0

scoring:
  network: inception  # dinov2, or the demo's tiny; their distances have other names
  weights: null  # Inception's, as a file; by default they are downloaded
  samples: 30000  # pictures drawn for the test scores, at most one for each caption
  val_samples: 5000
  image_size: null  # the side at which pictures and photos are compared in the final scores; by default the model's
  r_precision: google/siglip-base-patch16-224  # null is off
  r_precision_samples: 30000
