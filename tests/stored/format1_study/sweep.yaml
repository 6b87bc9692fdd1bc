command: [pointcolor, fit, --config=out/recipe.yaml, --data.root=balls, --data.cache=cache, --budget=1, "${args}"]
method: random
metric: {name: val/psnr, goal: maximize}
run_cap: 1
parameters:
  model.lr: {min: 0.001, max: 0.01}
