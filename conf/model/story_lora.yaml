# @package _global_
# python run.py experiment=story_lora
task: vlm_story
inputs: both  # what the model reads of a photo: pixels, descriptions or both
captioner: everyday  # describes the photos that people have not; a shipped model or a hub name
prose: true  # VIST's tokenised, lower-case text is rewritten as prose before the model learns it

model:  # vlm_lora.yaml explains these
  _target_: lightning_modules.story_lora.StoryLoRA
  base: HuggingFaceTB/SmolVLM-500M-Instruct
  revision: null
  allow_remote_code: false
  prompt: null  # by default it asks for a story with one sentence for each photo
  tiling: false
  precision: auto
  gradient_checkpointing: false
  max_tokens: null  # of a whole story
  lora:
    rank: 8
    alpha: 16
    dropout: 0.0
    targets: [q_proj, v_proj, query, value]
