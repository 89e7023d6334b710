workspace(name = "opmatch")

load("//tools/bazel:repositories.bzl", "cuda_repository", "offline_rules", "toolchain_repository")

offline_rules()

toolchain_repository(name = "toolchain")

cuda_repository(name = "cuda")

register_toolchains("@toolchain//:gcc")
