# tuwen paper dfgan_cbam data=cub data.root=PATH seed=0,1,2
# Tables and figures are numbered as in the paper. The published figures are from its 4.3 and 4.4.
studies:
  baseline: {settings: experiment=dfgan}
  penalty: {settings: study=gan_penalty}

results:
  figure10:
    kind: examples
    of: &all [baseline, penalty]
    row: &models
      en: ["DF-GAN: name=dfgan", &en "Ours: name=dfgan_cbam model.penalty=true"]
      zh: ["DF-GAN: name=dfgan", &zh "本文方法: name=dfgan_cbam model.penalty=true"]
    count: 6
    width: 17
  tables1and2:
    kind: table
    of: *all
    row: *models
    costs: none
    baseline: DF-GAN
    caption: {en: The paper's model against DF-GAN, zh: 本文方法与 DF-GAN 的评价指标比较}
    footnote:
      en: >-
        Against other methods, the paper improves the Inception Score by 0.6 on CUB, and FID by 0.59 on
        CUB and 2.05 on COCO.
      zh: 原文中，与其他方法相比，CUB 上的 IS 改善 0.6，CUB 和 COCO 上的 FID 分别改善 0.59 和 2.05。
  table3:
    kind: table
    of: [penalty]
    row: ["Baseline: model.penalty=false", "Baseline+MA-GP: model.penalty=true"]
    costs: none
    baseline: Baseline
    caption: {en: Ablation of the MA-GP loss, zh: MA-GP 损失的消融结果}
    footnote: {en: "In the paper, MA-GP improves the pictures.", zh: 原文中，MA-GP 提升了图像生成效果。}
  figure11:  # the paper's tends to 2
    kind: curves
    of: [penalty]
    row: &ours {en: [*en], zh: [*zh]}
    y: train/generator_loss
  figure12:  # the paper's tends to 1.1
    kind: curves
    of: [penalty]
    row: *ours
    y: train/discriminator_loss
