/* To and from codes of eight or four bits, with a scale for each block. */
#include "core/ops/catalogue.h"
#include "core/ops/scaling.h"
#include "core/reference/evaluation.h"

enum { MOST_AXES = 4 };
enum { GIVEN, COMPUTED };
enum { NEAREST, UP, DOWN };

static om_value one_block(const om_case *c) {
  om_value grid = {om_case_value(c, "x")->count, g_new(int64_t, MOST_AXES)};
  for (int axis = 0; axis < grid.count; axis++)
    grid.integers[axis] = 1;
  return grid;
}

static bool computes(const om_case *c) {
  return om_case_number(c, "scales", GIVEN) == COMPUTED;
}

static bool is_given(const om_case *c) {
  return !computes(c);
}

static bool check(const om_case *c, GError **error) {
  if (computes(c) && om_case_integer(c, "zero"))
    return om_fail(error, "zero=1 needs scales=given");
  return om_check_grid("scale", om_case_shape(c, "scale"), "x", om_case_shape(c, "x"), error);
}

static bool check_types(const om_case *c, GError **error) {
  const om_tensor *codes = &c->tensors[om_case_tensor(c, c->op == &om_quantize ? "y" : "x")];
  const om_format *format = om_format_of(codes->dtype);
  if (!om_is_small(codes->dtype))
    return om_fail(error, "%s.dtype must have eight or four bits; copy converts other types",
                   codes->name);
  if (om_case_integer(c, "zero") && om_is_float(codes->dtype))
    return om_fail(error, "zero=1 is for integers, but %s.dtype is %s", codes->name, format->name);
  if (om_case_number(c, "saturate", 1) == 0 && format->encoding > OM_NO_INFINITY)
    return om_fail(error, "saturate=0 needs a type with NaN, but y.dtype is %s", format->name);
  if (computes(c) && format->encoding == OM_UNSIGNED)
    return om_fail(error, "scales=computed needs a signed type, but y.dtype is %s", format->name);
  return om_case_number(c, "rounding", NEAREST) == NEAREST ||
         c->tensors[om_case_tensor(c, "scale")].dtype == OM_E8M0 ||
         om_fail(error, "rounding=%s needs scale.dtype=e8m0", om_case_word(c, "rounding"));
}

static om_work work(const om_case *c) {
  return om_work_per_element(c, 2);
}

/* The dense x, by blocks. */
typedef struct {
  om_tensor starts, within;
  int64_t count, size;
} blocks;

static blocks blocks_of(const evaluation *e) {
  blocks b = {dense_tensor(e, "x"), dense_tensor(e, "x")};
  for (int axis = 0; axis < b.starts.rank; axis++) {
    b.starts.dims[axis] = om_tensor_named(e->problem, "scale")->dims[axis];
    b.within.dims[axis] /= b.starts.dims[axis];
    b.starts.strides[axis] *= b.within.dims[axis];
  }
  b.count = om_element_count(&b.starts), b.size = om_element_count(&b.within);
  return b;
}

#define FOR_EACH_IN_BLOCK(at, b, block)                                                            \
  for (int64_t run_ = 0, length_ = (b)->within.dims[(b)->within.rank - 1]; run_ < (b)->size;       \
       run_ += length_)                                                                            \
    for (int64_t                                                                                   \
             at = om_element_offset(&(b)->starts, block) + om_element_offset(&(b)->within, run_),  \
             end_ = (at) + length_;                                                                \
         (at) < end_; (at)++)

static void evaluate_dequantize(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *scale = input_named(e, "scale"),
               *zero = input_named(e, "zero");
  output y = output_named(e, "y");
  blocks b = blocks_of(e);
  FOR_SHARE (e, block, b.count)
    FOR_EACH_IN_BLOCK (at, &b, block) {
      /* A kernel may scale the zero point apart. */
      bounded less = zero ? multiply(m, exact(scale[block]), exact(zero[block])) : exact(0);
      bounded scaled = multiply(m, exact(scale[block]), exact(x[at]));
      put(&y, at, zero ? subtract(m, scaled, less) : scaled);
    }
}

static double rounded_scale(const evaluation *e, int32_t dtype, double wanted) {
  if (strcmp(om_word(e->problem, "rounding"), "nearest") == 0)
    return om_round(dtype, wanted);
  int exponent;
  double fraction = frexp(wanted, &exponent);
  return ldexp(1, exponent -
                      (fraction == 0.5 || strcmp(om_word(e->problem, "rounding"), "down") == 0));
}

/* Puts the block's scale, and gives what its elements are divided by. */
static bounded find_scale(const evaluation *e, const blocks *b, int64_t block) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x");
  output scale = output_named(e, "scale");
  const om_format *codes = om_format_of(om_tensor_named(e->problem, "y")->dtype),
                  *format = om_format_of(scale.tensor->dtype);
  bounded peak = exact(0);
  FOR_EACH_IN_BLOCK (at, b, block)
    peak = maximum(peak, exact(fabs(x[at])));
  bounded wanted = strcmp(om_word(e->problem, "rounding"), "down") == 0
                       ? exact(ldexp(peak.value, -ilogb(om_largest(codes))))
                       : divide(m, peak, exact(om_largest(codes)));
  /* Kernels keep a scale away from 0, each at a floor of its own. */
  if (!(peak.value >= 0x1p-12 && wanted.value >= ldexp(1, format->min_exponent) &&
        wanted.value <= om_largest(format) / 2 && wanted.error < INFINITY)) {
    put(&scale, block, unspecified(wanted.value));
    return peak.value == 0 ? exact(1) : unspecified(wanted.value);
  }
  double stored = rounded_scale(e, scale.tensor->dtype, wanted.value);
  if (!om_is_small(scale.tensor->dtype)) { /* a kernel may divide by it before it is stored */
    put(&scale, block, wanted);
    return (bounded){stored, wanted.error + fabs(stored - wanted.value) / (OM_ERROR_SCALES - 1)};
  }
  double low = rounded_scale(e, scale.tensor->dtype, wanted.value - OM_ERROR_SCALES * wanted.error),
         high =
             rounded_scale(e, scale.tensor->dtype, wanted.value + OM_ERROR_SCALES * wanted.error);
  put(&scale, block, (bounded){stored, fmax(high - stored, stored - low) / OM_ERROR_SCALES});
  return low == high ? exact(stored) : unspecified(stored);
}

static void evaluate_quantize(const evaluation *e) {
  const arithmetic *m = &e->arithmetic;
  const double *x = input_named(e, "x"), *scale = input_named(e, "scale"),
               *zero = input_named(e, "zero");
  output y = output_named(e, "y");
  const om_format *format = om_format_of(y.tensor->dtype);
  bool saturates = om_integer(e->problem, "saturate");
  blocks b = blocks_of(e);
  FOR_SHARE (e, block, b.count) {
    bounded by = scale ? exact(scale[block]) : find_scale(e, &b, block);
    FOR_EACH_IN_BLOCK (at, &b, block) {
      bounded code = divide(m, exact(x[at]), by);
      code = zero ? add(m, code, exact(zero[block])) : code;
      if (isnan(code.value))
        code.error = format->encoding > OM_NO_INFINITY ? INFINITY : code.error;
      else if (saturates && fabs(code.value) > 2 * om_largest(format) + 2 && by.error < INFINITY)
        code = exact(code.value);
      double limit = CLAMP(code.value, om_lowest(format), om_largest(format));
      put(&y, at, saturates && !isnan(code.value) ? (bounded){limit, code.error} : code);
    }
  }
}

static int32_t code_type(const om_case *c) {
  return c->tensors[om_case_tensor(c, c->op == &om_quantize ? "y" : "x")].dtype;
}

static bool has_unsigned_bytes(const om_case *c) {
  return code_type(c) == OM_U8;
}

static bool has_signed_codes(const om_case *c) {
  return om_format_of(code_type(c))->encoding == OM_SIGNED;
}

/* Zero points lie well within the range of the codes. */
#define SCALE_PROBES                                                                               \
  {OM_USUAL_INPUTS, {{"zero", OM_UNIFORM(60, 200)}}, has_unsigned_bytes},                          \
      {OM_USUAL_INPUTS, {{"zero", OM_UNIFORM(-5, 5)}}, has_signed_codes}, {                        \
    "scales far apart", {{"scale", {OM_DRAW_MAGNITUDES, -6, 14, .positive = true}}}, is_given      \
  }

static const om_probe_rule dequantize_probes[] = {SCALE_PROBES, {0}};

static const om_probe_rule quantize_probes[] = {
    SCALE_PROBES,
    {"every code", {{"x", OM_MAGNITUDES(-11, 10)}}},
    {"uniform", {{"x", OM_UNIFORM(-200, 200)}}},
    {0},
};

static const om_axis_rule blocks_along[MOST_AXES] = {{"blocks"},
                                                     {"blocks"},
                                                     {"blocks"},
                                                     {"blocks"}},
                          places_along[MOST_AXES] = {{"places in a block"},
                                                     {"places in a block"},
                                                     {"places in a block"},
                                                     {"places in a block"}};

#define EACH_OF(rules) &(rules)[0], &(rules)[1], &(rules)[2], &(rules)[3]
#define CUT(axis) &blocks_along[axis], &om_times, &places_along[axis]
#define GRID .axes = {EACH_OF(blocks_along)}, .ignores_layout = true
#define SCALE "scale", GRID, .dtype = OM_F32, .other_types = OM_SCALE_TYPES
#define GIVEN_SCALE "scale", OM_READ, SCALE, .usual = OM_UNIFORM(0.25, 2), .domain = OM_INTERVAL
#define ZERO                                                                                       \
  "zero", OM_READ, "scale", GRID, .only_with = "zero", .dtype = OM_I32,                            \
      .other_types = OM_ZERO_TYPES, .usual = OM_UNIFORM(3, 13), .domain = OM_INTERVAL

static const char *const sources[] = {"given", "computed", NULL};
static const char *const roundings[] = {"nearest", "up", "down", NULL};

static const om_key_rule x = {"x", OM_SHAPE_KEY, NULL, "up to four axes", .range = {1, MOST_AXES}};
static const om_key_rule scale = {"scale",
                                  OM_SHAPE_KEY,
                                  "1x...",
                                  "the number of blocks along each axis of x; each has a scale",
                                  .range = {1, MOST_AXES},
                                  .derive = one_block};
static const om_key_rule zero = {"zero", OM_SWITCH_KEY, "0", "each block has a zero point too"};
static const om_key_rule scales = {
    "scales", OM_CHOICE_KEY, "given",
    "or computed, as a block's largest magnitude over y's largest number", .choices = sources};
static const om_key_rule rounds = {"rounding",
                                   OM_CHOICE_KEY,
                                   "nearest",
                                   "of a computed scale; down is the rule of OCP's MX",
                                   .choices = roundings,
                                   .matters = computes};
static const om_key_rule saturate = {
    "saturate", OM_SWITCH_KEY, "1",
    "what is too large becomes the largest number, and not NaN or Inf"};

const om_op om_quantize = {
    .name = "quantize",
    .also_called = "quantise quantize_linear",
    .summary = "codes of eight or four bits: y = x / scale + zero, rounded to y's type",
    .example = "quantize x=32x1024 scale=32x8 scales=computed y.dtype=e4m3",
    .small_example = "quantize x=6x32 scale=3x4 zero=1",
    .keys = OM_KEYS(&x, &scale, &zero, &scales, &rounds, &saturate),
    .tensors =
        OM_TENSORS({"x", OM_READ, "x"},
                   {GIVEN_SCALE, .written_if = computes, .help = "an output if it is computed"},
                   {ZERO}, {"y", OM_WRITE, "x", .dtype = OM_I8, .other_types = OM_CODE_TYPES}),
    .check = check,
    .check_types = check_types,
    .work = work,
    .axes = {CUT(0), CUT(1), CUT(2), CUT(3)},
    .free = {EACH_OF(blocks_along)},
    .reductions =
        OM_REDUCTIONS({"x", OM_MAXIMISED, {EACH_OF(places_along)}, computes, .by_magnitude = true}),
    .probes = quantize_probes,
    .reference = {evaluate_quantize},
};

const om_op om_dequantize = {
    .name = "dequantize",
    .also_called = "dequantise dequantize_linear",
    .summary = "the real values of such codes: y = scale * (x - zero)",
    .example = "dequantize x=32x1024 scale=32x8 x.dtype=e4m3 dtype=bf16",
    .small_example = "dequantize x=6x32 scale=3x4 zero=1",
    .keys = OM_KEYS(&x, &scale, &zero),
    .tensors = OM_TENSORS({"x", OM_READ, "x", .dtype = OM_I8, .other_types = OM_CODE_TYPES},
                          {GIVEN_SCALE}, {ZERO}, {"y", OM_WRITE, "x"}),
    .check = check,
    .check_types = check_types,
    .work = work,
    .axes = {CUT(0), CUT(1), CUT(2), CUT(3)},
    .free = {EACH_OF(blocks_along)},
    .probes = dequantize_probes,
    .reference = {evaluate_dequantize},
};
