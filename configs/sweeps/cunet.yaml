# For `wandb sweep`, set data.root below. `pointcolor sweep` also takes it as --data.root.
program: pointcolor
command: ["${env}", "${program}", fit, --config, default, --wandb, "${args}"]
method: bayes
metric: {name: val/gain, goal: maximize}
run_cap: 24
parameters:
  data.root: {value: data}
  budget: {value: 100000000}
  model.lr: {distribution: log_uniform_values, min: 0.0003, max: 0.01}
  model.weight_decay: {distribution: log_uniform_values, min: 0.001, max: 0.3}
  model.network.width: {values: [16, 32, 64]}
  model.network.depth: {values: [1, 2, 4]}
  model.network.blends: {values: [1, 2, 4]}
  model.network.centered: {values: [true, false]}
