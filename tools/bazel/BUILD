exports_files(["toolchain.BUILD"])
