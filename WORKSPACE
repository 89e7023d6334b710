workspace(name = "opmatch")

load("//tools/bazel:repositories.bzl", "offline_rules", "toolchain_repository")

offline_rules()

toolchain_repository(name = "toolchain")

register_toolchains("@toolchain//:gcc")
