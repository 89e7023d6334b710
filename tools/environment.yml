# Everything that the build needs. tools/setup.sh installs it in the user's cache folder.
channels:
  - conda-forge
dependencies:
  - bazel=7.7.1 # later versions cannot build from WORKSPACE without downloads
  - gcc_impl_linux-64=14
  - gxx_impl_linux-64=14
  - sysroot_linux-64=2.28 # the oldest glibc that the program then runs on
  - glib=2.90
  - jansson=2.15
  - protobuf-c=1.5
  - onednn=3.13.4=omp*
  - openblas=0.3.33=pthreads* # 0.3.34's dgemm can overrun the stack on Zen 4 and 5
  - sleef=3.9
  - patchelf
  - cutlass=4.3.5 # only its tables, which a test holds the emulator to
