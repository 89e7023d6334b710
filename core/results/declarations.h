/* The words with which an algorithm declares how it departs from plain arithmetic. */
#pragma once

#include <opmatch/reference.h>

#include "core/base/error.h"

/* Reads words with commas between. NULL declares nothing. */
bool om_declarations_parse(const char *text, om_declarations *declared, GError **error);

bool om_declarations_equal(const om_declarations *a, const om_declarations *b);

/* The words, in a fixed order. The caller frees them. */
GStrv om_declarations_spell(const om_declarations *declared);

/* "tf32, transform", with no amounts. The caller frees it. */
char *om_declarations_names(uint32_t flags);
