/* The rules by which kernels are commonly tested, for opmatch to be scored against. */
#pragma once

enum { ASSERT_CLOSE, ALLCLOSE, NMSE, RULES };

/* Runs an algorithm once, on random inputs and zeroed outputs, and returns a bit for each rule that
 * rejects the result. `options` are the plugin's, as KEY=VALUE with commas between. */
unsigned rules_that_reject(const char *plugin, const char *options, const char *algorithm,
                           const char *line);
