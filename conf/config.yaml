# python run.py experiment=deep_nic
# Later wins: experiment, preset, study, command line. See docs/training.md.
defaults:
  - _self_
  - tasks
  # The settings that all choices of a group share, with their defaults.
  - data/_defaults@data
  - backbone/_defaults@backbone
  - scheduler/_defaults@scheduler
  - trainer/_defaults@trainer
  - data: demo
  - backbone: inception_v3
  - model: deep_nic
  - optimizer: adam
  - scheduler: constant
  - trainer: auto
  - callbacks: default
  - logger: csv
  - experiment: null
  - preset: null
  - optional _stock/preset: ${_stock}  # _stock/ is generated, and only hydra.compose uses it
  - study: null
  - optional _stock/typed: ${_stock}
  - objective: null
  - _stock: hydra
  - debug: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: run
task: caption  # vlm, story, vlm_story, picture, adding, or another entry of `tasks`; the experiment sets it
presets: null  # the name of this experiment's file in preset/demo and preset/cpu; by default _shared
seed: 0
run_dir: runs/${name}/${now:%Y%m%d-%H%M%S-%f}  # if this folder holds an unfinished run, it resumes
allow_changed_code: false  # true resumes a run although your code has changed since it began
checkpoint_every_minutes: 5.0  # a checkpoint is also saved after each validation
checkpoint_every_steps: null
compile: false  # true trains through torch.compile
tf32: true  # use TensorFloat-32 for float32 matrix products when training on a GPU
init_from: null  # a model whose vocabulary and weights this run starts from
init_lr: null  # replaces optimizer.lr when the command gives init_from and no learning rate
monitor: val/cider  # the score that selects the best epoch and drives early stopping
monitor_mode: max  # max or min; run.py sets it to suit monitor
label_smoothing: 0.0
scheduled_sampling: 0.0  # the share of input words that are the captioner's own predictions; it rises from 0 to this
weight_averaging: 0.0  # the decay of an EMA of the weights, which is validated and exported; 0 is off
backbone_lr_scale: 1.0  # a fine-tuned backbone's learning rate, as a share of optimizer.lr

text:
  tokenizer: auto  # english, thulac, jieba, char or space; auto is english or thulac by language
  min_count: 5  # rarer training words become the unknown token
  max_words: 50  # longer training captions are cut
  grow_vocabulary: false  # with init_from, add new training words to that model's vocabulary

sentence_memory:  # through which a captioner reads photos, if it learns from data.sentences
  size: 256  # principal components of a sentence's vector, each stored in a byte
  neighbours: 12  # the decoder reads so many of the nearest sentences
  noise: 2.0  # the length of the noise on a training sentence's unit vector

search:
  _target_: tuwen.decoding.search.Search
  beam_size: 3  # 1 is greedy
  max_length: 30  # in words
  length_penalty: 0.0  # a caption's score is its log-probability / length ** length_penalty
  n_best: 1
  no_repeat_ngram: 0  # no n-gram of this length occurs twice; 0 is off
  repetition_penalty: 1.0  # above 1, a word that was used is less likely
  sample: false
  temperature: 1.0
  top_k: 0  # 0 is off
  top_p: 1.0
  groups: 1  # diverse beam search: each group of beams avoids the words of earlier groups
  diversity: 0.5  # the penalty for such a word, in log-probability
  consensus: 0  # draw this many samples, and keep the one most similar to the others; 0 is off
  best_of: 1  # for stories: sample each sentence this many times, and keep the best
  begin_with: null  # the caption's first words
  must_include: []  # words or phrases
  must_exclude: []

scoring:
  tokenizer: auto  # english, thulac, jieba, char, space or vist
  meteor: true  # include METEOR in the final scores; it needs Java
  scores: []  # extra scores: clipscore, refclipscore, chair, grounding, or your own by its _target_
  clip_model: null  # any CLIP or SigLIP; by default OpenAI's ViT-B/32, and SigLIP 2 for Chinese
  instances: null  # COCO's instance file, or a list of them, for chair and `by: [category]`
  by: []  # columns of the captions' table, or category, by which the scores are broken down

hydra:
  output_subdir: null
  run:
    dir: .  # run_dir is made only once the settings have been checked
  sweep:
    dir: ${run_dir}
    subdir: ${hydra.job.num}
