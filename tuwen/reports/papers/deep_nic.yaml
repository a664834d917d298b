# tuwen paper deep_nic data=coco data.root=PATH seed=0,1,2
# Tables and figures are numbered as in the paper. The published findings are from its 3.2 to 3.4.
studies:
  models: {settings: "experiment=nic,deep_nic"}
  cells: {settings: "study=deep_nic_cell model.cell=lstm,gru model.depth=1,2"}
  indrnn: {settings: "study=deep_nic_cell model.cell=indrnn model.depth=1,2,3,4"}
  depth: {settings: study=deep_nic_depth}
  adding_length: {settings: study=adding_length, generated_data: true}
  adding_shallow:
    settings: study=adding_depth model.depth=2,3 optimizer.lr=0.02
    generated_data: true
  adding_deep:
    settings: study=adding_depth model.depth=4,5 optimizer.lr=0.0002
    generated_data: true

results:
  figure4:
    kind: curves
    of: [adding_length]
    row: ["RNN: model.cell=rnn", "LSTM: model.cell=lstm", "IndRNN: model.cell=indrnn"]
    width: 17
  figure5a:
    kind: curves
    of: [adding_shallow]
    row:
      - "RNN × 2: model.cell=rnn model.depth=2"
      - "LSTM × 2: model.cell=lstm model.depth=2"
      - "IndRNN × 2: model.cell=indrnn model.depth=2"
  figure5b:
    kind: curves
    of: [adding_shallow]
    row:
      - "RNN × 3: model.cell=rnn model.depth=3"
      - "LSTM × 3: model.cell=lstm model.depth=3"
      - "IndRNN × 3: model.cell=indrnn model.depth=3"
  figure5c:
    kind: curves
    of: [adding_deep]
    row:
      - "RNN × 4: model.cell=rnn model.depth=4"
      - "LSTM × 4: model.cell=lstm model.depth=4"
      - "IndRNN × 4: model.cell=indrnn model.depth=4"
  figure5d:
    kind: curves
    of: [adding_deep]
    row:
      - "RNN × 5: model.cell=rnn model.depth=5"
      - "LSTM × 5: model.cell=lstm model.depth=5"
      - "IndRNN × 5: model.cell=indrnn model.depth=5"
  table1:
    kind: table
    of: [cells, indrnn]
    row: ["LSTM: model.cell=lstm", "GRU: model.cell=gru", "IndRNN: model.cell=indrnn"]
    costs: parameters
    baseline: "1"
    caption: {en: Decoders of different cells, zh: 基于不同神经元结构的模型对比}
    footnote:
      en: In the paper, on COCO, IndRNN is best at three layers.
      zh: 原文（COCO）中，IndRNN 在 3 层时效果最佳。
  table2:
    kind: table
    of: [depth]
    row: ["Deep-NIC: name=deep_nic"]
    costs: parameters
    baseline: "1"
    caption: {en: Decoders of different depths, zh: 不同深度解码端的模型效果对比}
    footnote:
      en: In the paper, on COCO, seven units are best, and eight are about as good.
      zh: 原文（COCO）中，7 层解码单元效果最佳，8 层与之相差无几。
  table3:
    kind: table
    of: [models]
    row: &models ["NIC: name=nic", "Deep-NIC: name=deep_nic"]
    costs: parameters
    baseline: NIC
    caption: {en: Deep-NIC against its baseline, zh: Deep-NIC 与基线模型的对比}
    footnote:
      en: In the paper, on COCO, Deep-NIC leads in BLEU-4, METEOR and CIDEr, and trails slightly in BLEU-1.
      zh: 原文（COCO）中，Deep-NIC 的 BLEU-4、METEOR、CIDEr 均有提升，BLEU-1 稍低。
  figure6: {kind: examples, of: [models], row: *models}
  table4:
    kind: table
    of: [models]
    row: *models
    scores: cider
    costs: flops,seconds
    caption: {en: The time to describe a photo, zh: 不同模型的时间消耗对比}
    footnote:
      en: In the paper, Deep-NIC takes longer than NIC.
      zh: 原文中，Deep-NIC 的耗时多于 NIC。
