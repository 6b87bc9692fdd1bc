program: pointcolor
command: ["${env}", "${program}", fit, --model=RegressionModule, --model.network=own_model.OwnModel, --wandb, "${args}"]
method: grid
metric: {name: val/psnr, goal: maximize}
parameters:
  data: {value: GeneratedDataModule}
  budget: {value: 1000000}
  model.network.width: {values: [8, 32]}
