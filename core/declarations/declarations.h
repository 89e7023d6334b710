/* The habits by which an algorithm may depart from plain arithmetic, and the words with which it
 * declares them. */
#pragma once

#include <stdint.h>

#include "core/base/error.h"

enum {
  OM_TRUNCATING = 1 << 0,
  OM_TF32 = 1 << 1,
  OM_TRANSFORM = 1 << 2,
  OM_HALF_PARTIALS = 1 << 3,
  OM_HALF_INTERMEDIATES = 1 << 4,
  OM_DROPS_NAN = 1 << 5,
  OM_NONDETERMINISTIC = 1 << 6,
  OM_LONG_SUMS = 1 << 7,
  OM_NARROW_INPUTS = 1 << 8,
  OM_NARROW_OUTPUTS = 1 << 9,
  OM_ROUNDS = 1 << 10,
  OM_APPROXIMATE = 1 << 11,
  OM_ROUNDS_LOGITS = 1 << 12,
  OM_SPREADS_NAN = 1 << 13,
  OM_SATURATES = 1 << 14,
  OM_LIMITED_RANGE = 1 << 15,
  OM_SHORT_SUMS = 1 << 16,
};

/* The types that inputs or outputs are narrowed to. */
enum { OM_AS_F16 = 1 << 0, OM_AS_BF16 = 1 << 1 };

/* What an algorithm declares: a flag for each habit, and the amounts of those that have one. */
typedef struct om_declarations {
  uint32_t flags;
  double transform, half_partials, long_sums, short_sums, rounds, approximate;
  double inputs, outputs; /* OM_AS_F16, OM_AS_BF16 or their sum */
} om_declarations;

/* The cases in which a habit may be the cause of a failure. */
typedef enum {
  OM_NEVER_SUGGESTED,
  OM_ANY_CASE,
  OM_WIDE_TENSORS, /* some are f32 or f64, and the op is no cast from those */
  OM_HALF_CASE,
  OM_TENSOR_CORE_OPS,
  OM_WIDE_TENSOR_CORE_OPS,
  OM_SMALL_FLOAT_PRODUCTS,
  OM_SHORT_CONVOLUTIONS, /* in a long one, the bound would hide a whole term */
  OM_OTHER_THAN_PRODUCTS,
  OM_SOFTMAXES,
  OM_LONG_LINES,
} om_scope;

typedef struct om_habit {
  const char *name;
  uint32_t flag;
  const char *meaning;
  const char *letter; /* that stands for its amount; NULL if it has none */
  size_t amount_at;   /* in om_declarations */
  double least;       /* of the amount */
  double free_up_to;  /* a larger amount wins only if it is allowed; so does any, if this is 0 */
  bool keeps_bound;   /* it changes what is tried or accepted, and no error scale */
  om_scope scope;
  uint32_t never_with; /* a habit that is never suggested along with it */
  /* The amounts that may be suggested, rising. The last is too small to hide an ordinary bug. */
  double ladder[10];
  double most_without_census; /* if not 0, the most that is suggested where no census counts the
                                 terms */
} om_habit;

enum { OM_HABITS = 17 };

/* The broadest come first. */
extern const om_habit om_habits[OM_HABITS];

/* 0 if the habit is not declared, and 1 if it is and has no amount. */
double om_amount_of(const om_declarations *declared, const om_habit *habit);

/* Adds to what is declared already. An amount of 0 adds nothing. */
void om_declare(om_declarations *declared, const om_habit *habit, double amount);
void om_declarations_add(om_declarations *declared, const om_declarations *more);

/* Reads words with commas between. NULL declares nothing. */
bool om_declarations_parse(const char *text, om_declarations *declared, GError **error);

bool om_declarations_equal(const om_declarations *a, const om_declarations *b);

/* Less the habits that change no error scale. */
om_declarations om_declarations_for_bound(const om_declarations *declared);

/* The flags of the declared habits that cost precision, and of all that can. */
uint32_t om_imprecision(const om_declarations *declared);
uint32_t om_any_imprecision(void);

/* The words, in a fixed order; and the same with ", " between. The caller frees them. */
GStrv om_declarations_spell(const om_declarations *declared);
char *om_declarations_list(const om_declarations *declared);

/* "tf32, transform", with no amounts. The caller frees it. */
char *om_declarations_names(uint32_t flags);
