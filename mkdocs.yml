site_name: tuwen
site_description: Image captioning, visual storytelling and text-to-image generation
strict: true
theme:
  name: material
  font: false  # which would come from the network
  palette: {primary: blue grey, accent: deep orange}
  features: [navigation.sections, navigation.footer, toc.integrate, content.code.copy]
extra_css: [manual.css]
extra_javascript: [scripts/tables.js]
extra:
  homepage: index.html  # or from disk the logo would open a list of files
  polyfills: [scripts/iframe-worker.js]  # under any other name, `offline` adds one from the network
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}  # for CHANGELOG.md
  - toc: {permalink: true}
plugins:
  - search:
      # Also between the parts of a setting, and between Chinese words, which jieba marks with \u200b.
      separator: '[\s\u200b\-,:;=/()\[\]"、。，：；？！（）]+|\.(?!\d)'
  - offline  # so that site/index.html and its search work from disk
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            members_order: source
            heading_level: 3
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Tutorials:
      - First steps: index.md
      - 入门: index.zh.md
      - Change a paper's model: change_a_model.md
      - 修改论文的模型: change_a_model.zh.md
      - Your own model or task: own_project.md
  - How to:
      - Prepare data: data.md
      - Train: training.md
      - Use a model: using.md
      - Export a model: export.md
      - Serve a model: serving.md
      - Caption, correct and fine-tune: correct_and_tune.md
      - 生成、校对与微调: correct_and_tune.zh.md
      - Score outputs: scores.md
      - Run sweeps and compare: sweeps.md
      - Make tables and figures: papers.md
      - Improve captions: better_captions.md
      - Fine-tune a pretrained model: pretrained.md
      - Tell stories with a pretrained model: narrator.md
      - Train a GAN on a CPU: better_pictures.md
      - Compare other painters: other_painters.md
      - Use a cluster: clusters.md
      - Use plain Lightning: lightning.md
  - The papers:
      - Deep-NIC: deep_nic.md
      - Dual attention: dual_attention.md
      - Transformer: transformer.md
      - Storytelling: story.md
      - DF-GAN: gan.md
      - Results: results.md
  - Reference:
      - Glossary: glossary.md
      - Python API: api.md
      - Classes and functions: reference.md
      - File formats: formats.md
      - Architecture: architecture.md
      - Development: development.md
      - Changelog: changelog.md
