/* cuBLASLt's product, on the CPU. */
#pragma once

/* Replaces those of the loaded library's functions that need a GPU. */
void stand_in_for_cublaslt(void);
