# python run.py experiment=vlm_lora
_target_: lightning_modules.vlm_lora.VLMLoRA
base: HuggingFaceTB/SmolVLM-256M-Instruct  # any image-to-text model of transformers, by hub name or folder
revision: null  # on the hub; by default the latest, which is then recorded
allow_remote_code: false
prompt: null  # by default a chat model is asked for one short sentence, and any other for nothing
tiling: false  # true lets the model cut a photo into tiles, each of which costs as much as the photo
precision: auto  # of the frozen weights: float32, bfloat16, float16 or 4bit; auto is bfloat16 where that is fast
gradient_checkpointing: false  # true saves memory, and takes longer
max_tokens: null  # if set, longer training captions are cut
lora:
  rank: 8
  alpha: 16  # the update is scaled by alpha / rank
  dropout: 0.0
  targets: [q_proj, v_proj, query, value]  # a model has one of these two pairs; in any other list, each layer must exist
