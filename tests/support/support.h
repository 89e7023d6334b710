/* Defining tests, and running the program as a user would. Linking this supplies main(). */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

/* The sanitizers slow everything several times over, so sweeps leave most of their cases to the
 * plain build. */
#ifdef __SANITIZE_ADDRESS__
enum { SANITIZED = true };
#else
enum { SANITIZED = false };
#endif

/* Skips the test, and is true, under the sanitizers. */
bool skipped_as_slow(void);

/* With `tools/test --full`. */
bool is_full_run(void);

/* The path of a suite with every `step`th case of these inputs, from a start that the seed chooses.
 * It has fewer under the sanitizers, and all in a full run. */
const char *sample_of(const char *inputs, int step);

void add_test(const char *name, void (*function)(void));

#define TEST(name)                                                                                 \
  static void name(void);                                                                          \
  __attribute__((constructor)) static void add_##name(void) {                                      \
    add_test(#name, name);                                                                         \
  }                                                                                                \
  static void name(void)

#define assert_contains(text, part) assert_text((text), (part), true, G_STRLOC)
#define assert_lacks(text, part) assert_text((text), (part), false, G_STRLOC)
void assert_text(const char *text, const char *part, bool wanted, const char *where);

/* Skips the test, and is true, if the build left this file out for want of the CUDA toolkit. */
bool skipped_without(const char *path);

/* Each test program has a scratch folder of its own. Paths last until the program ends. */
const char *scratch_path(const char *name);
const char *write_bytes(const char *name, const void *bytes, size_t size);
const char *write_text(const char *name, const char *text);

#define OPMATCH "bin/opmatch"

/* The test backend, which wraps cpu_ref and has an algorithm for each fault. */
#define FAULTY "tests/plugins/faulty.so,inner=lib/opmatch/plugins/cpu_ref.so"

typedef struct {
  int status;
  char *out, *err;
  json_t *lines, *results; /* of its results file: all, and those of type "result" */
} ran;

/* Runs a line of shell. A sanitizer's report fails the test. */
ran shell(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* Runs opmatch with these shell words and -o, and reads the results. It shrinks only with --save.
 */
ran judged(const char *format, ...) G_GNUC_PRINTF(1, 2);

void ran_clear(ran *r);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(ran, ran_clear)

#define assert_status(r, wanted) check_status(&(r), (wanted), G_STRLOC)
void check_status(const ran *r, int wanted, const char *where);

/* The run ends with status 2 and this in its message, having printed no table. */
#define assert_refused(arguments, part) check_refused((arguments), (part), G_STRLOC)
void check_refused(const char *arguments, const char *part, const char *where);

/* Empty if the object has no such string. */
const char *field(const json_t *object, const char *key);

/* The first result whose field has this value; there must be one. */
json_t *result_with(const ran *r, const char *key, const char *value);

/* `backend` may be NULL for all. */
int count_verdicts(const ran *r, const char *backend, const char *verdict);
