#include "core/declarations/declarations.h"

#include <math.h>

#include "core/base/text.h"

static const char TYPE[] = "TYPE";
static const char *const TYPES[] = {[OM_AS_F16] = "f16", [OM_AS_BF16] = "bf16"};

#define AMOUNT(field, name) .letter = (name), .amount_at = offsetof(om_declarations, field)
#define FREE INFINITY
#define EITHER_TYPE {OM_AS_F16, OM_AS_BF16, OM_AS_F16 | OM_AS_BF16}

const om_habit om_habits[OM_HABITS] = {
    {"half_intermediates", OM_HALF_INTERMEDIATES,
     "every step rounds to the half type. This hides many bugs, so prefer `rounds`"},
    {"limited_range", OM_LIMITED_RANGE, "it takes only inputs of ordinary size and spread",
     .keeps_bound = true},
    {"inputs", OM_NARROW_INPUTS, "it rounds f32 and f64 inputs to `f16` or `bf16`",
     .keeps_bound = true, AMOUNT(inputs, TYPE), .scope = OM_WIDE_TENSORS, .ladder = EITHER_TYPE},
    {"outputs", OM_NARROW_OUTPUTS, "it rounds its f32 and f64 outputs to `f16` or `bf16`",
     .keeps_bound = true, AMOUNT(outputs, TYPE), .scope = OM_WIDE_TENSORS, .ladder = EITHER_TYPE},
    {"half_partials", OM_HALF_PARTIALS, "it stores each partial sum K times in the half type",
     AMOUNT(half_partials, "K"), .least = 1, .scope = OM_HALF_CASE, .ladder = {1, 2, 4, 8}},
    {"transform", OM_TRANSFORM, "Winograd or FFT. G is 2 for F(2,3) and FFT, and 16 for F(4,3)",
     AMOUNT(transform, "G"), .least = 1, .free_up_to = 16, .scope = OM_SHORT_CONVOLUTIONS,
     .ladder = {1, 2, 4, 8, 16},
     .never_with =
         OM_TF32 /* the one leaves no probe exact, and the other then hides a whole term */},
    {"short_sums", OM_SHORT_SUMS,
     "it adds N products of fp8 or fp4 in a row in 14 bits, as Hopper does",
     AMOUNT(short_sums, "N"), .least = 1, .free_up_to = 128, .scope = OM_SMALL_FLOAT_PRODUCTS,
     .ladder = {32, 128, 512, 2048, 8192}},
    {"tf32", OM_TF32, "it multiplies in TF32, on tensor cores", .scope = OM_WIDE_TENSOR_CORE_OPS,
     .ladder = {1}},
    {"rounds", OM_ROUNDS, "it rounds N intermediate values to the half type", AMOUNT(rounds, "N"),
     .least = 1, .scope = OM_HALF_CASE, .ladder = {1, 2, 3, 4}},
    {"approximate", OM_APPROXIMATE,
     "its tanh, erf, sigmoid and log have an absolute error of up to E, and its exp a relative one",
     AMOUNT(approximate, "E"), .least = 1e-15, .free_up_to = 1e-5, .scope = OM_OTHER_THAN_PRODUCTS,
     .ladder = {2e-7, 5e-7, 1e-6, 2e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4}},
    {"rounds_logits", OM_ROUNDS_LOGITS,
     "it scales logits before it subtracts their maximum, or subtracts their log-sum-exp",
     .scope = OM_SOFTMAXES, .ladder = {1}},
    {"truncating", OM_TRUNCATING, "its accumulator truncates, as on tensor cores",
     .free_up_to = FREE, .scope = OM_TENSOR_CORE_OPS, .ladder = {1}},
    {"long_sums", OM_LONG_SUMS, "one accumulator takes up to N terms in a row",
     AMOUNT(long_sums, "N"), .least = 1, .free_up_to = 0x1p20, .scope = OM_LONG_LINES,
     .ladder = {0x1p17, 0x1p18, 0x1p19, 0x1p20, 0x1p21, 0x1p22}, .most_without_census = 0x1p19},
    {"drops_nan", OM_DROPS_NAN, "it does not handle NaN or infinite inputs", .keeps_bound = true,
     .free_up_to = FREE, .scope = OM_ANY_CASE, .ladder = {1}},
    {"spreads_nan", OM_SPREADS_NAN, "a NaN or infinite input may make any output NaN or infinite",
     .keeps_bound = true, .free_up_to = FREE, .scope = OM_ANY_CASE, .ladder = {1}},
    {"saturates", OM_SATURATES, "an output too large for its type may be the largest number",
     .keeps_bound = true, .free_up_to = FREE, .scope = OM_ANY_CASE, .ladder = {1}},
    {"nondeterministic", OM_NONDETERMINISTIC, "two runs on the same inputs may differ",
     .keeps_bound = true, .free_up_to = FREE, .scope = OM_ANY_CASE, .ladder = {1}},
};

#define FOR_EACH_HABIT(habit)                                                                      \
  for (const om_habit *(habit) = om_habits; (habit) < om_habits + OM_HABITS; (habit)++)

double om_amount_of(const om_declarations *declared, const om_habit *habit) {
  if (!(declared->flags & habit->flag))
    return 0;
  return habit->letter ? G_STRUCT_MEMBER(double, declared, habit->amount_at) : 1;
}

void om_declare(om_declarations *declared, const om_habit *habit, double amount) {
  double old = om_amount_of(declared, habit);
  declared->flags |= amount > 0 ? habit->flag : 0;
  if (habit->letter)
    G_STRUCT_MEMBER(double, declared, habit->amount_at) =
        habit->letter == TYPE ? (int)old | (int)amount : fmax(old, amount);
}

void om_declarations_add(om_declarations *declared, const om_declarations *more) {
  FOR_EACH_HABIT (habit)
    om_declare(declared, habit, om_amount_of(more, habit));
}

/* 0 if the text is no amount of this habit. */
static double read_amount(const om_habit *habit, const char *text) {
  for (int type = OM_AS_F16; habit->letter == TYPE && type <= OM_AS_BF16; type++)
    if (g_ascii_strcasecmp(text, TYPES[type]) == 0)
      return type;
  char *end;
  double number = g_ascii_strtod(text, &end);
  return habit->letter != TYPE && !*end && number >= habit->least && number <= 1e15 ? number : 0;
}

static bool parse_amount(const om_habit *habit, char *text, om_declarations *declared,
                         GError **error) {
  if (!habit->letter && text)
    return om_fail(error, "the declaration %s takes no value", habit->name);
  double amount = !habit->letter ? 1 : text ? read_amount(habit, g_strchug(text)) : 0;
  om_declare(declared, habit, amount);
  if (amount > 0)
    return true;
  if (habit->letter == TYPE)
    return om_fail(error, "the declaration %s needs f16 or bf16, as in %s=bf16", habit->name,
                   habit->name);
  return om_fail(error, "the declaration %s needs a number from %g to 1e15, as in %s=%g",
                 habit->name, habit->least, habit->name, habit->ladder[1]);
}

static bool parse_word(char *word, om_declarations *declared, GError **error) {
  char *amount = strchr(word, '=');
  if (amount)
    *amount++ = '\0';
  const char *names[OM_HABITS + 1] = {NULL};
  FOR_EACH_HABIT (habit) {
    names[habit - om_habits] = habit->name;
    if (g_ascii_strcasecmp(g_strchomp(word), habit->name) == 0)
      return parse_amount(habit, amount, declared, error);
  }
  g_autofree char *hint = om_suggest(word, names);
  return om_fail(error, "there is no declaration '%s'; %s", word, hint);
}

bool om_declarations_parse(const char *text, om_declarations *declared, GError **error) {
  *declared = (om_declarations){0};
  g_auto(GStrv) parts = g_strsplit(text ? text : "", ",", -1);
  for (char **word = parts; *word; word++)
    if (*g_strstrip(*word) && !parse_word(*word, declared, error))
      return false;
  return true;
}

bool om_declarations_equal(const om_declarations *a, const om_declarations *b) {
  FOR_EACH_HABIT (habit)
    if (om_amount_of(a, habit) != om_amount_of(b, habit))
      return false;
  return true;
}

om_declarations om_declarations_for_bound(const om_declarations *declared) {
  om_declarations kept = {0};
  FOR_EACH_HABIT (habit)
    om_declare(&kept, habit, habit->keeps_bound ? 0 : om_amount_of(declared, habit));
  return kept;
}

uint32_t om_imprecision(const om_declarations *declared) {
  uint32_t flags = 0;
  FOR_EACH_HABIT (habit)
    flags |= om_amount_of(declared, habit) > habit->free_up_to ? habit->flag : 0;
  return flags;
}

uint32_t om_any_imprecision(void) {
  uint32_t flags = 0;
  FOR_EACH_HABIT (habit)
    flags |= habit->free_up_to < FREE ? habit->flag : 0;
  return flags;
}

char *om_declarations_names(uint32_t flags) {
  GString *text = g_string_new(NULL);
  FOR_EACH_HABIT (habit)
    if (flags & habit->flag)
      g_string_append_printf(text, "%s%s", text->len ? ", " : "", habit->name);
  return g_string_free(text, FALSE);
}

GStrv om_declarations_spell(const om_declarations *declared) {
  g_autoptr(GStrvBuilder) all = g_strv_builder_new();
  FOR_EACH_HABIT (habit) {
    double amount = om_amount_of(declared, habit);
    for (int type = OM_AS_F16; habit->letter == TYPE && type <= OM_AS_BF16; type++)
      if ((int)amount & type)
        g_strv_builder_take(all, g_strconcat(habit->name, "=", TYPES[type], NULL));
    if (amount == 0 || habit->letter == TYPE)
      continue;
    GString *word = g_string_new(habit->name);
    if (habit->letter)
      om_append_real(g_string_append_c(word, '='), amount);
    g_strv_builder_take(all, g_string_free(word, FALSE));
  }
  return g_strv_builder_end(all);
}

char *om_declarations_list(const om_declarations *declared) {
  g_auto(GStrv) words = om_declarations_spell(declared);
  return g_strjoinv(", ", words);
}
