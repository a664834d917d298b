# Settings of every dataset. See docs/data.md.
root: null
language: auto  # en or zh
encoding: utf-8  # of the caption files
bad_files: error  # or skip: leave out missing and broken photos, and record how many
batch_size: 32
batch_unit: caption  # or photo: a photo comes with all its captions, and is encoded once
eval_batch_size: 32  # in photos
num_workers: auto  # none on a CPU; for each GPU, its share of the cores, up to 8
augment: true  # crop and flip, when the backbone is fine-tuned
group_copies: true  # an automatic split keeps duplicates of a photo together, even resized ones
seen_photos: error  # what to do with held-out photos that the model trained on: error, skip or score
sentences: null  # a text file of further training sentences, one on each line, for a captioner
text_only: false  # with bad_files=skip, also train on captions or stories whose photos are missing
max_photos: null  # use at most this many photos of each split
overfit: false  # validate and test on the training photos
