# tuwen paper chinese_caption_dual_att data=flickr8k_cn data.root=PATH seed=0,1,2
# Tables and figures are numbered as in the paper, whose table 4 is table 3 with data=coco_cn.
# The published figures are from its experiments 1 and 2.
studies:
  baselines: {settings: study=dual_attention_baselines}
  parts: {settings: study=dual_attention_parts}

results:
  table3:
    kind: table
    of: [baselines]
    row: &models
      en:
        - &cs_nic "CS-NIC: name=cs_nic"
        - &soft "Soft-ATT: name=soft_attention"
        - &adaptive "Adaptive: name=adaptive_attention"
        - &sca "SCA-CNN: name=sca_cnn"
        - "Ours: name=chinese_caption_dual_att"
      zh: [*cs_nic, *soft, *adaptive, *sca, "本文模型: name=chinese_caption_dual_att"]
    scores: bleu1,bleu2,bleu3,bleu4,rouge_l
    costs: none
    intervals: none
    baseline: CS-NIC
    caption: {en: The models compared, zh: 不同模型的表现}
    footnote:
      en: The paper, on Flickr8k-CN, leads CS-NIC by 10.3%, 12.1% and 17.8% in BLEU-1 to BLEU-3.
      zh: 原文（Flickr8k-CN）中，BLEU-1 至 BLEU-3 比 CS-NIC 分别提升 10.3%、12.1% 和 17.8%。
  figure4: {kind: scores, of: [baselines], row: *models, y: "bleu1,bleu2,bleu3,bleu4", width: 17}
  table5:
    kind: table
    of: [parts]
    row:
      en:
        - &neither "Adaptive: model.channel_attention=false model.labels=false"
        - "+ channel attention: model.channel_attention=true model.labels=false"
        - "+ labels: model.channel_attention=false model.labels=true"
        - "Ours: model.channel_attention=true model.labels=true"
      zh:
        - *neither
        - "+ 通道注意力: model.channel_attention=true model.labels=false"
        - "+ 多标签: model.channel_attention=false model.labels=true"
        - "本文模型: model.channel_attention=true model.labels=true"
    scores: bleu1,bleu2,bleu3,bleu4
    costs: none
    baseline: Adaptive
    caption: {en: Ablation, zh: 消融实验}
    footnote:
      en: >-
        The paper's gains in BLEU-1 to BLEU-4, on Flickr8k-CN, are 0.1%, 0.9%, 0.7% and 0.9% from channel
        attention, and 0.4%, 0.4%, 0.3% and 0.9% from the labels.
      zh: "原文（Flickr8k-CN）中 BLEU-1 至 BLEU-4 的提升：通道注意力为 0.1%、0.9%、0.7% 和 0.9%，\
        多标签为 0.4%、0.4%、0.3% 和 0.9%。"
  table6: {kind: examples, of: [baselines], row: *models}
