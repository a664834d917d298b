# tuwen paper transformer_vba_rpa data=coco data.root=PATH seed=0,1,2
# Tables and figures are numbered as in the paper. The published figures are from its 3.3 and 3.4.
studies:
  vba_layers: {settings: study=transformer_vba_layers}
  positions:
    settings: study=transformer_positions model.vba_layers=none
  both:
    settings: study=transformer_positions model.positions=relative model.vba_layers=last

results:
  table2:
    kind: table
    of: [vba_layers]
    row: &layers
      - "Abs_Pr: model.vba_layers=none"
      - "VBA_I: model.vba_layers=1"
      - "VBA_II: model.vba_layers=2"
      - "VBA_III: model.vba_layers=3"
      - "VBA_IV: model.vba_layers=4"
      - "VBA_All: model.vba_layers=all"
    scores: accuracy,bleu4
    costs: epoch_seconds
    baseline: Abs_Pr
    published: transformer_vba_rpa.csv
    caption:
      en: VBA in different layers of the decoder
      zh: VBA 用于解码器不同层的比较
    footnote:
      en: >-
        The paper, on COCO, raises the accuracy and BLEU-4 of Abs_Pr by 1.16% and 3.54% with VBA_I,
        and by 2.16% and 5.12% with VBA_IV.
      zh: 原文（COCO）中，VBA_I 的准确率和 BLEU-4 比 Abs_Pr 分别提高 1.16% 和 3.54%，VBA_IV 分别提高 2.16% 和 5.12%。
  figure4: {kind: scores, of: [vba_layers], row: *layers, y: epoch_seconds}
  table3:
    kind: table
    of: &all [positions, both]
    row: &positions
      - "No_Pr: model.positions=none model.vba_layers=none"
      - "Abs_Pr: model.positions=absolute model.vba_layers=none"
      - "Rel_Pr_Att: model.positions=relative model.vba_layers=none"
      - "Rel_Pr_Att+VBA_IV: model.positions=relative model.vba_layers=last"
    scores: accuracy,bleu4
    costs: parameters,epoch_seconds
    baseline: Abs_Pr
    caption:
      en: The enhanced models against the base models
      zh: 增强型模型与基础模型的对比
    footnote:
      en: >-
        The paper's gains in accuracy and BLEU-4, on COCO, are 1.76% and 4.96% for Abs_Pr over No_Pr,
        1.33% and 3.15% for Rel_Pr_Att over Abs_Pr, and 3.97% and 6.7% for Rel_Pr_Att+VBA_IV over Abs_Pr.
      zh: "原文（COCO）中准确率和 BLEU-4 的提升：Abs_Pr 比 No_Pr 高 1.76% 和 4.96%，Rel_Pr_Att 比 Abs_Pr 高 \
        1.33% 和 3.15%，Rel_Pr_Att+VBA_IV 比 Abs_Pr 高 3.97% 和 6.7%。"
  figure5: {kind: scores, of: *all, row: *positions, y: parameters}
  figure6: {kind: curves, of: *all, row: *positions, y: train/loss}
  figure7: {kind: curves, of: *all, row: *positions, y: val/accuracy}
