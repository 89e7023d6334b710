# Other people's libraries, which the tests judge as Python backends. opmatch itself needs none of it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - jax
  - jaxlib=*=cpu*
  - onnx
  - onnxruntime=*=*cpu
