/* The verdict that one algorithm of the test backend gets on one case. */
#pragma once

#include "tests/support/support.h"

/* `options` is the algorithm's name, and then any of the backend's options. The result's reason
 * must contain `reason`. */
static inline void expect_verdict(const char *options, const char *line, const char *verdict,
                                  const char *reason) {
  g_auto(ran) r = judged("check -b '" FAULTY ",algo=%s' '%s'", options, line);
  g_assert_cmpuint(json_array_size(r.results), ==, 1);
  assert_status(r, g_str_equal(verdict, "pass") ? 0 : 1);
  assert_contains(field(result_with(&r, "verdict", verdict), "reason"), reason);
}

static inline void expect_wrong(const char *options, const char *line, const char *reason) {
  expect_verdict(options, line, "wrong", reason);
}

static inline void expect_pass(const char *options, const char *line) {
  expect_verdict(options, line, "pass", "");
}
