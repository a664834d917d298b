# python run.py experiment=deep_nic
# Later wins: experiment, preset, study, command line. See docs/training.md.
defaults:
  - _self_
  - tasks
  # What every choice of a group shares. An experiment can set these, whichever is chosen.
  - data/_defaults@data
  - backbone/_defaults@backbone
  - scheduler/_defaults@scheduler
  - trainer/_defaults@trainer
  # A file's choices end in .yaml, so that _stock can tell them from the command line's.
  - data: demo.yaml
  - backbone: inception_v3.yaml
  - model: deep_nic.yaml
  - optimizer: adam.yaml
  - scheduler: constant.yaml
  - trainer: auto.yaml
  - callbacks: default.yaml
  - logger: csv.yaml
  - experiment: null
  - preset: null
  - optional _stock/preset: ${_stock}
  - study: null
  - _stock: hydra
  - optional _stock/typed: ${_stock}
  - objective: null
  - debug: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

name: run
task: caption  # vlm, story, picture, adding, or another entry of `tasks`; the experiment sets it
presets: null  # the file in preset/demo and preset/cpu that sizes this experiment; else _shared
seed: 0
run_dir: runs/${name}/${now:%Y%m%d-%H%M%S-%f}  # a run that has begun there resumes
allow_changed_code: false  # true resumes a run although your code has changed since it began
checkpoint_every_minutes: 5.0  # and after each validation
checkpoint_every_steps: null
compile: false  # true trains through torch.compile
tf32: true  # in training on a GPU, float32 products use its tensor cores
init_from: null  # a model whose vocabulary and weights this run starts from
init_lr: null  # optimizer.lr, for a command that gives init_from and no rate of its own
monitor: val/cider  # chooses the best epoch, and stops training early
monitor_mode: max  # follows monitor
label_smoothing: 0.0
scheduled_sampling: 0.0  # the share of a captioner's own words among its inputs, by the last step
weight_averaging: 0.0  # the decay of an EMA of the weights, which is validated and exported; 0 is off
backbone_lr_scale: 1.0  # a fine-tuned backbone's learning rate, as a share of optimizer.lr

text:
  tokenizer: auto  # english, thulac, jieba, char or space; auto is english or thulac by language
  min_count: 5  # rarer training words are unknown
  max_words: 50  # longer training captions are cut
  grow_vocabulary: false  # with init_from, add the words that its model lacks

search:
  _target_: tuwen.decoding.search.Search
  beam_size: 3  # 1 is greedy
  max_length: 30  # in words
  length_penalty: 0.0  # a caption's score is its log-probability / length ** length_penalty
  n_best: 1
  no_repeat_ngram: 0  # no run of this many words occurs twice; 0 is off
  repetition_penalty: 1.0  # above 1, a word that was used is less likely
  sample: false
  temperature: 1.0
  top_k: 0  # 0 is off
  top_p: 1.0
  groups: 1  # of the beams, each steered away from the words of those before it
  diversity: 0.5  # what a group pays for such a word, in log-probability
  consensus: 0  # draw this many samples, and keep the most like the others; 0 is off
  begin_with: null  # the caption's first words
  must_include: []  # words or phrases
  must_exclude: []

scoring:
  tokenizer: auto  # english, thulac, jieba, char, space or vist
  meteor: true  # in the final scores; it needs Java
  scores: []  # more: clipscore, refclipscore, chair, grounding, or your own by its _target_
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
