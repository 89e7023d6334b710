load("@rules_cc//cc:defs.bzl", "cc_test")

# Tests of one part, linked against it.
[
    cc_test(
        name = name + "_test",
        size = "medium",
        srcs = [name + "_test.c"],
        deps = ["//tests/support"] + ["//core/" + part for part in parts],
    )
    for name, parts in {
        "case": ["case"],
        "elements": ["tensor"],
        "judge": ["judge"],
        "probe": ["probe"],
        "runner": ["runner"],
        "suite": ["case"],
        "timing": ["timing"],
    }.items()
]

cc_test(
    name = "vectors_test",
    size = "small",
    srcs = ["vectors_test.c"],
    deps = [
        "//plugins/cpu_ref:vectors",
        "//tests/support",
    ],
)

# Tests of the program, as a user runs it.
[
    cc_test(
        name = name + "_test",
        size = "large",
        srcs = [name + "_test.c"],
        data = [
            "stored/results-1.jsonl",
            "//:opmatch",
            "//tests/plugins:faulty.so",
            "//tests/plugins:no_plugin.so",
        ] + glob(["vectors/*.safetensors"]),
        deps = ["//tests/support"],
    )
    for name in [
        "backends",
        "bench",
        "cli",
        "diff",
        "failures",
        "faults",
        "files",
        "fusion",
        "import",
        "large",
        "pick",
        "products",
        "quantized_backends",
        "replay",
        "report",
        "resume",
        "workers",
    ]
]

cc_test(
    name = "constant_test",
    size = "large",
    srcs = ["constant_test.c"],
    data = [
        "//:opmatch",
        "//tests/frozen:frozen.so",
        "//tests/plugins:packer.so",
    ],
    deps = ["//tests/support"],
)

cc_test(
    name = "examiner_test",
    size = "large",
    srcs = ["examiner_test.c"],
    data = [
        "//:opmatch",
        "//tests/plugins:examiner.so",
        "//tests/plugins:faulty.so",
    ],
    deps = ["//tests/support"],
)

cc_test(
    name = "habits_test",
    size = "large",
    srcs = ["habits_test.c"],
    data = [
        "//:docs/declarations.md",
        "//:opmatch",
        "//tests/plugins:faulty.so",
        "//tests/zoo:mutants.so",
    ],
    deps = [
        "//core/results",
        "//tests/support",
    ],
)

# Tests of every op, which take the list from the catalogue.
[
    cc_test(
        name = name + "_test",
        size = "large",
        srcs = [name + "_test.c"],
        data = [
            "//:docs/ops.md",
            "//:opmatch",
            "//:tools/op-reference",
            "//tests/plugins:faulty.so",
        ] + glob(["vectors/*.safetensors"]),
        deps = [
            "//core/probe",
            "//tests/support",
        ],
    )
    for name in [
        "gradient",
        "ops",
    ]
]

# Tests of what needs the CUDA toolkit, which skip themselves without it.
[
    cc_test(
        name = name + "_test",
        size = "large",
        srcs = [name + "_test.c"],
        data = [
            "nvidia_leaks.txt",
            "//:opmatch",
            "//tests/cuda:plugins",
        ],
        env = {"LSAN_OPTIONS": "suppressions=tests/nvidia_leaks.txt:print_suppressions=0"},
        env_inherit = [
            "CUDA_HOME",
            "CUDNN_HOME",
            "LD_LIBRARY_PATH",
        ],
        linkopts = ["-ldl"],
        deps = [
            "//core/case",
            "//tests/support",
        ],
    )
    for name in [
        "cuda_device",
        "cudnn",
    ]
]

cc_test(
    name = "emulator_test",
    size = "large",
    srcs = ["emulator_test.c"],
    data = [
        "//:opmatch",
        "//tests/cuda:for_the_emulator",
    ] + glob(["vectors/*.safetensors"]),
    deps = ["//tests/support"],
)

# With few multiprocessors, each thread has more to do and fewer sums are split.
[
    cc_test(
        name = "kernels_%s_test" % order,
        size = "large",
        srcs = ["kernels_test.c"],
        data = ["//:opmatch"],
        env = {
            "SETTINGS": "order=%s,sms=%d" % (order, multiprocessors),
            "STEP": step,
        },
        # The emulator checks each access itself, and is slow under the sanitizers.
        tags = ["unsanitized"] if order == "reverse" else [],
        deps = [
            "//core/ops",
            "//tests/support",
        ],
    )
    for order, multiprocessors, step in [
        ("reverse", 2, "13"),
        ("shuffle", 132, "7"),
    ]
]

cc_test(
    name = "dispatch_test",
    size = "large",
    srcs = ["dispatch_test.c"],
    copts = ["-fopenmp"],
    data = [
        "stored/table-1.json",
        "//:opmatch",
        "//examples:dispatch",
        "//tests/plugins:faulty.so",
        "//tests/plugins:packer.so",
    ] + glob(["vectors/*.safetensors"]),
    linkopts = ["-fopenmp"],
    deps = [
        "//core/dispatch",
        "//core/probe",
        "//tests/support",
    ],
)

cc_test(
    name = "frozen_test",
    size = "medium",
    srcs = ["frozen_test.c"],
    data = [
        "stored/results-1.jsonl",
        "vectors/gemm-000.safetensors",
        "//:opmatch",
        "//tests/frozen:commands.txt",
        "//tests/frozen:frozen.so",
        "//tests/frozen:program",
    ],
    deps = ["//tests/support"],
)

cc_test(
    name = "stored_test",
    size = "medium",
    srcs = ["stored_test.c"],
    data = ["//:opmatch"] + glob(["stored/*/*"]),
    deps = ["//tests/support"],
)

[
    cc_test(
        name = name + "_test",
        size = "large",
        srcs = [name + "_test.c"],
        data = [
            "//:opmatch",
            "//tests/graphs:blocks.suite",
            "//tests/graphs:random_graphs",
            "//tests/zoo:mutants.so",
        ],
        deps = [
            "//core/runner",
            "//tests/graphs",
            "//tests/support",
        ],
    )
    for name in [
        "composition",
        "defining",
    ]
]
