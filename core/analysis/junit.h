/* Results as the JUnit XML that CI servers read: a test for each algorithm on each case. */
#pragma once

#include "core/results/result.h"

typedef struct om_junit om_junit;

om_junit *om_junit_new(bool unsupported_fails);
void om_junit_free(om_junit *junit);

/* The results share the seconds that their case took. */
void om_junit_add(om_junit *junit, const om_subject *subject, GPtrArray *results, double seconds);

/* The document. `trouble`, unless it is NULL, is why the run stopped short. The caller frees it. */
char *om_junit_spell(const om_junit *junit, double seconds, const char *trouble);
