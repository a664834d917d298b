# @package _global_
# python run.py -m study=story_parts seed=0,1,2
# Scene graphs, global features or concepts alone, with and without the knowledge graph.
defaults:
  - override /experiment: visual_story

hydra:
  sweeper:
    params:
      visual: graph,global,none
      knowledge.enabled: true,false
