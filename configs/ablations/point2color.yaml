# What each critic adds to L1, and what the LiDAR attributes add to the positions.
title: Point2color's ablations
budget: 4_000_000
seeds: [0, 1, 2]
ratios: [none]
data:
  lidar:
    label: LiDAR
    set:
      data.guides: {mean: 1, holed: 0, lossy: 0, picked: 0, centroid: 0, subset: 0}
      data.augment: {repaint: 0, blur: 0, turn: 0, recolor: 0}
methods:
  Constant color: constant
  L1 alone:
    config: point2color_narrow
    set: {data.batch_size: 2, model.point_critic.weight: 0, model.image_critic.weight: 0}
  L1 and the point critic: {config: point2color_narrow, set: {data.batch_size: 2, model.image_critic.weight: 0}}
  L1 and the image critic: {config: point2color_narrow, set: {data.batch_size: 2, model.point_critic.weight: 0}}
  L1 and both: {config: point2color_narrow, set: {data.batch_size: 2}}
  L1 and both, with attributes:
    config: point2color_narrow
    set: {data.batch_size: 2, model.generator.inputs: [intensity, returns, class]}
tables:
  MAE: {show: mae}
  Colorfulness: {show: colorfulness}
  SSIM: {show: ssim}
  Training: {show: training}
