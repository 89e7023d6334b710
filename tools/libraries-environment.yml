# Other people's libraries, which the tests judge as Python backends. opmatch itself needs none of it.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - jax=0.10.2
  - jaxlib=0.10.2=cpu*
  - onnx=1.21.0
  - onnxruntime=1.24.2=*cpu
