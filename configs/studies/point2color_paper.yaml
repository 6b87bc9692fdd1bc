# Point2color's MAE comparison. Give --data.grss.root.
title: Point2color's MAE comparison
ratios: [none]
data:
  grss: {label: GRSS 2018, kind: GRSSDataModule}
methods:
  Constant color: constant
  Point critic alone (stands in for the earlier method):
    config: paper/point2color
    set: {model.image_critic.weight: 0, model.image_l1: 0}
  Point2color: {config: paper/point2color}
tables:
  MAE:
    show: mae
    note: Our colors run from 0 to 1. The slides state neither their range nor their test patches.
    published:
      grss:
        Point critic alone (stands in for the earlier method): {none: 0.25}
        Point2color: {none: 0.22}
  Colorfulness: {show: colorfulness}
