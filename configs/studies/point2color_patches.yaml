# Point2color's MAE comparison on a few ready-colored patches, with the narrow networks, for a CPU.
base: studies/point2color_paper
title: Point2color's MAE comparison, on a few patches
budget: 6_000_000
seeds: [0, 1, 2]
data:
  grss:
    set: {data.augment.spin: 1, data.augment.degrees: 15, model.generator.dropout: 0.3, model.lr: 0.001}
methods:
  Point critic alone (stands in for the earlier method): {config: point2color_narrow}
  Point2color: {config: point2color_narrow}
