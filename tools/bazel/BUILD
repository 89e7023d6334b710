exports_files([
    "cuda.BUILD",
    "toolchain.BUILD",
])

config_setting(
    name = "sanitized",
    values = {"platform_suffix": "sanitize"},
    visibility = ["//visibility:public"],
)
