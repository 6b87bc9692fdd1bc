model:
  class_path: cunet_lightning.module.CUNetModule
  init_args: {network: {width: 4, depth: 1, stencil: 7}}
