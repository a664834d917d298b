# @package _global_
# python run.py experiment=visual_story
task: story
visual: graph  # global: one vector for each photo; none: concepts alone
prose: false  # true: a model of VIST's tokenised text tells its stories in ordinary prose
visual_genome: null  # its folder; by default visual-genome/ beside data.root

model:
  module:
    _target_: lightning_modules.visual_story.VisualStory
    bart_lr_scale: 0.1  # BART's learning rate, as a share of optimizer.lr
  bart: facebook/bart-base  # null: a new BART of bart_sizes, with a tokeniser of its own
  bart_sizes: {}
  freeze: []  # of BART: embeddings, feedforward, encoder, decoder
  lora_rank: 0  # above 0, BART is frozen, and adapters of this rank learn at optimizer.lr
  own_photo: false  # true: a sentence attends to its own photo alone, a departure from the paper that keeps it about that photo
  concept_embedding: own  # bart: BART's token embeddings, a departure that suits small data
  concept_size: 512
  graph_size: 2048
  graph_depth: 2

detector:
  source: transformers  # shapes, for the demo data
  name: facebook/detr-resnet-50
  threshold: 0.3
  max_regions: 30
  size: null  # of a photo's shorter side; DETR's own is 800, and half of it is four times as fast

relations:
  source: message_passing  # geometry, or file
  file: null  # scene graphs, which then replace the detector too
  # The rest are for message_passing, which is trained on Visual Genome when first needed.
  module:
    _target_: lightning_modules.scene_graphs.RelationModule
  objects: 150  # how many of the most frequent classes to keep, unless object_list.txt names them
  predicates: 50
  hidden_size: 512
  iterations: 2
  relations_per_region: 2  # a scene graph keeps the likeliest relations, this many for each region
  lr: 0.001
  batch_size: 16
  max_epochs: 20
  patience: 3
  seed: 0

concepts:
  source: siglip  # file; detector, for its regions' labels; descriptions, for the words of people's descriptions; or none
  file: null  # by default concepts.json in data.root
  per_photo: 30
  # The rest are for siglip, which chooses among the nouns and verbs of the training stories.
  min_count: 5
  max_words: 3000
  backbone:
    _target_: tuwen.vision.backbone.Backbone
    source: transformers
    name: google/siglip-base-patch16-224
    grid_size: 1
    precision: ${backbone.precision}
  noise:  # with data.text_only, a training story that has no photos takes concepts from its sentences
    drop: 0.3  # the chance that a sentence's word is not in its photo
    add: 0.1  # and that a word of the story's other sentences is
    jitter: 1.0  # the relative length of a random vector added to the words' own, which brings in unrelated words

knowledge:
  enabled: true
  file: null  # relationships.json, a table of triples, or a list of such files; by default in visual_genome
  more_than: 100  # a triple is kept if the relationships files, together, have it more often than this
  max_concepts: 60  # for each photo, including the photo's own concepts
  neighbour_room: 10  # how many of those are reserved for concepts that the neighbouring photos suggest
