/* Short lists of sizes as a file gives them. They are doubles, so that no arithmetic on them can
 * overflow, and NaN stands for one that is not known. Resolving the case checks their range. */
#pragma once

#include <math.h>
#include <stdbool.h>

enum { OM_NUMBERS_ROOM = 32 };

typedef struct om_numbers {
  int count;
  double at[OM_NUMBERS_ROOM];
} om_numbers;

#define OM_NUMBERS(...)                                                                            \
  ((om_numbers){sizeof((double[]){__VA_ARGS__}) / sizeof(double), {__VA_ARGS__}})
#define OM_UNKNOWN OM_NUMBERS(NAN)

/* Whole numbers among any of the separators. Unknown if the text is NULL or holds anything else. */
om_numbers om_numbers_parse(const char *text, const char *separators);

/* The caller frees it. */
char *om_numbers_spell(om_numbers list, const char *separator);

/* A list that has no room becomes unknown. */
void om_numbers_push(om_numbers *list, double value);

om_numbers om_numbers_repeat(double value, int count);
om_numbers om_numbers_join(om_numbers a, om_numbers b);

/* Those from `first` to before `end`, as far as the list has them. */
om_numbers om_numbers_part(om_numbers list, int first, int end);
om_numbers om_numbers_from(om_numbers list, int first);

/* NaN if there is none. A negative place counts from the end. */
double om_number_at(om_numbers list, int place);

double om_numbers_product(om_numbers list);
bool om_numbers_known(om_numbers list);
bool om_numbers_equal(om_numbers a, om_numbers b);

/* The shape that two shapes broadcast to. */
om_numbers om_broadcast(om_numbers a, om_numbers b);

/* Counted from the start, or -1 if a shape of that rank has no such axis. */
int om_axis_of(double axis, int rank);
