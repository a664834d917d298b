# The arguments of each task, so that instantiate(cfg.model) needs nothing else. Every value refers
# to another setting, so change it there; a run's config.yaml leaves this file out. A task refuses
# to run if a setting under its `unsupported` is turned on.
model:
  _target_: ${model.module._target_}  # unless the model's own file names one
  _recursive_: false
  _convert_: all
  task: ${tasks.${task}}

tasks:
  adding:
    <<: &shared
      seed: ${seed}
      optimizer: ${optimizer}
      scheduler: ${scheduler}
      scoring: ${scoring}
    _target_: tuwen.captioning.adding.AddingTask
    unsupported: &for_captioners
      init_from, which is for captioners,: ${init_from}
      self_critical, which is for captioners,: ${oc.select:self_critical,null}
      scheduled_sampling, which is for captioners,: ${oc.select:scheduled_sampling,0}
      backbone=regions, which is for captioners,: ${oc.select:backbone.max_regions,null}
  caption:
    <<: *shared
    _target_: tuwen.captioning.task.CaptionTask
    backbone: ${backbone}
    backbone_lr_scale: ${backbone_lr_scale}
    text: ${text}
    search: ${search}
    sentence_memory: ${oc.select:sentence_memory,null}
    tagger: ${oc.select:tagger,null}
    label_smoothing: ${label_smoothing}
    scheduled_sampling: ${oc.select:scheduled_sampling,0}
    self_critical: ${oc.select:self_critical,null}
    init_from: ${init_from}
    trainer_limits: ["${trainer.max_epochs}", "${trainer.max_steps}"]
    module_class: ${model._target_}
  vlm: &vlm
    <<: *shared
    _target_: tuwen.captioning.vlm.task.VLMTask
    search: ${search}
    label_smoothing: ${label_smoothing}
    init_from: ${init_from}
    exported: ${run_dir}/model
    unsupported:
      self_critical: ${oc.select:self_critical,null}
      scheduled_sampling: ${oc.select:scheduled_sampling,0}
      text.grow_vocabulary: ${oc.select:text.grow_vocabulary,false}
      backbone.finetune: ${backbone.finetune}
      backbone=regions: ${oc.select:backbone.max_regions,null}
  story:
    <<: *shared
    _target_: tuwen.storytelling.task.StoryTask
    backbone: ${backbone}
    visual: ${oc.select:visual,graph}
    visual_genome: ${oc.select:visual_genome,null}
    detector: ${oc.select:detector,null}
    relations: ${oc.select:relations,null}
    concepts: ${oc.select:concepts,null}
    knowledge: ${oc.select:knowledge,null}
    prose: ${oc.select:prose,false}
    search: ${search}
    max_words: ${text.max_words}
    label_smoothing: ${label_smoothing}
    unsupported: *for_captioners
  vlm_story:
    <<: *vlm
    _target_: tuwen.storytelling.vlm.task.VLMStoryTask
    inputs: ${oc.select:inputs,both}
    captioner: ${oc.select:captioner,everyday}
    prose: ${oc.select:prose,true}
  picture:
    <<: *shared
    _target_: tuwen.painting.task.PictureTask
    backbone: ${backbone}
    backbone_lr_scale: ${backbone_lr_scale}
    text: ${text}
    text_encoder: ${oc.select:text_encoder,null}
    crop_room: ${oc.select:crop_room,1.1875}
    accumulate_grad_batches: ${trainer.accumulate_grad_batches}
    unsupported:
      <<: *for_captioners
      trainer.gradient_clip_val: ${trainer.gradient_clip_val}
      weight_averaging (its EMA is model.average): ${oc.select:weight_averaging,0}
