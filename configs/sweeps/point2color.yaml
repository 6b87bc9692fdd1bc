# For `wandb sweep`, set data.root below. `pointcolor sweep` also takes it as --data.root.
program: pointcolor
command: ["${env}", "${program}", fit, --config, point2color_narrow, --wandb, "${args}"]
method: random
metric: {name: val/mae, goal: minimize}
run_cap: 24
parameters:
  data.root: {value: data}
  budget: {value: 50000000}
  model.lr: {distribution: log_uniform_values, min: 0.0003, max: 0.005}
  model.critic_lr: {distribution: log_uniform_values, min: 0.0001, max: 0.002}
  model.point_critic.weight: {values: [0, 0.1, 0.3, 1]}
  model.image_critic.weight: {values: [0, 0.1, 0.3, 1]}
  model.objective: {values: [wasserstein, least_squares]}
