/* Each reader of users' files, as a function of bytes. None may crash, hang, leak, or fail without
 * a message. They return whether the bytes were accepted. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef bool reader(const char *bytes, size_t size);

reader read_case, read_suite, read_definition, read_safetensors, read_results, read_import;
