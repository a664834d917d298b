# tuwen paper visual_story data=vist data.root=PATH seed=0,1,2
# Tables are numbered as in the paper. The published figures are from its 3.3 and 3.5.
studies:
  features: {settings: "study=story_parts visual=graph,global knowledge.enabled=true"}
  no_knowledge: {settings: study=story_parts visual=graph knowledge.enabled=false}

results:
  table2:
    kind: table
    of: [features]
    row: &ours
      en: [&en "Ours: visual=graph knowledge.enabled=true"]
      zh: [&zh "本文模型: visual=graph knowledge.enabled=true"]
    scores: distinct2,distinct3,distinct4
    costs: none
    caption: {en: The stories' diversity (%), zh: 故事文本多样性（%）}
    footnote:
      en: >-
        The paper, on VIST, leads KG-Story by 15.78, 28.12 and 31.90, and PR-VIST by 10.29, 16.98 and
        16.30. It is slightly below CKVS.
      zh: "原文（VIST）中，比 KG-Story 分别高 15.78、28.12 和 31.90，比 PR-VIST 分别高 10.29、16.98 和 16.30，\
        略低于 CKVS。"
  table3:
    kind: table
    of: [features]
    row: *ours
    scores: ttr,words,different_words
    costs: none
    published: visual_story.csv
    caption: {en: The stories' richness, zh: 故事文本丰富性}
    footnote:
      en: The paper's type-token ratio, on VIST, is 9% above that of CKVS.
      zh: 原文（VIST）中，TTR 比 CKVS 高 9%。
  table5:
    kind: table
    of: [features]
    row:
      en: [&global_en "Global features: visual=global", *en]
      zh: [&global_zh "全局视觉特征变体模型: visual=global", *zh]
    scores: &five bleu3,bleu4,rouge_l,meteor,cider
    costs: none
    baseline: "1"
    caption: {en: Ablation of the fine-grained visual features, zh: 细粒度视觉特征的消融实验}
    footnote:
      en: >-
        The paper, on VIST, gains 11.8% in BLEU-3, 19.0% in BLEU-4, 0.9% in ROUGE, 1.1% in METEOR and
        16.6% in CIDEr.
      zh: 原文（VIST）中，BLEU-3、BLEU-4、ROUGE、METEOR、CIDEr 分别提升 11.8%、19.0%、0.9%、1.1% 和 16.6%。
  table6:
    kind: table
    of: &all [features, no_knowledge]
    row:
      en: [&plain_en "No knowledge graph: knowledge.enabled=false", *en]
      zh: [&plain_zh "无外部知识图谱变体模型: knowledge.enabled=false", *zh]
    scores: *five
    costs: none
    baseline: "1"
    caption: {en: Ablation of the knowledge graph, zh: 外部知识图谱扩充的消融实验}
    footnote:
      en: >-
        The paper, on VIST, gains 16.8% in BLEU-3, 25.0% in BLEU-4, 1.3% in ROUGE, 2.6% in METEOR and
        16.6% in CIDEr.
      zh: 原文（VIST）中，BLEU-3、BLEU-4、ROUGE、METEOR、CIDEr 分别提升 16.8%、25.0%、1.3%、2.6% 和 16.6%。
  table7:
    kind: examples
    of: *all
    row: {en: [*global_en, *plain_en, *en], zh: [*global_zh, *plain_zh, *zh]}
    count: 2
    references: 1
    width: 17
