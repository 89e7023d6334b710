/* Reading a case, and its one canonical spelling. */
#include "core/case/case.h"
#include "core/case/problem.h"
#include "core/ops/catalogue.h"
#include "tests/support/support.h"

static om_case *parse(const char *text) {
  g_autoptr(GError) error = NULL;
  om_case *c = om_case_parse(text, &error);
  g_assert_no_error(error);
  return c;
}

static void expect_spelling(const char *typed, const char *canonical) {
  g_autoptr(om_case) c = parse(typed);
  g_assert_cmpstr(c->text, ==, canonical);
}

static void expect_error(const char *typed, const char *part) {
  g_autoptr(GError) error = NULL;
  g_assert_null(om_case_parse(typed, &error));
  assert_contains(error->message, part);
}

#define CONV "conv.fwd x=2x4x8x8 w=6x4x3x3"
#define GEMM "gemm a=2x3x4 b=4x5"

TEST(order_letter_case_and_spacing_do_not_matter) {
  expect_spelling(" CONV.Fwd\tPad = 1, 2  W=6X4x3x3\xc2\xa0x=2x4x8x8 DTYPE=BF16 ",
                  CONV " pad=1,2 dtype=bf16");
}

TEST(defaults_and_keys_with_no_effect_are_dropped) {
  expect_spelling(CONV " stride=1,1 pad=2,2 pad_end=2 beta=-0.0 dtype=f32 y.offset=0",
                  CONV " pad=2");
  expect_spelling(CONV " pad=1 pad_end=0", CONV " pad=1 pad_end=0");
  expect_spelling(CONV " bias.dtype=f16 inplace=0", CONV);
  expect_spelling("conv.fwd x=1x1x4 w=1x1x1 dilation=4", "conv.fwd x=1x1x4 w=1x1x1");
  expect_spelling(GEMM " layout=nhwc", GEMM);
  expect_spelling("batchnorm.fwd x=4x3 layout=nhwc scale.dtype=f32 dtype=f16",
                  "batchnorm.fwd x=4x3 dtype=f16");
}

TEST(reals_take_their_shortest_form) {
  expect_spelling(GEMM " alpha=0.10 beta=1.0E2", GEMM " alpha=0.1 beta=100");
  expect_spelling("batchnorm.infer x=2x2 eps=0.000001", "batchnorm.infer x=2x2 eps=1e-6");
  expect_spelling(GEMM " alpha=0.30000000000000004", GEMM " alpha=0.30000000000000004");
}

TEST(strides_that_amount_to_a_layout_are_spelt_as_it) {
  expect_spelling(CONV " x.strides=256,64,8,1", CONV);
  expect_spelling(CONV " x.strides=256,1,32,4", CONV " x.layout=nhwc");
  expect_spelling(CONV " x.layout=nhwc w.layout=nhwc y.layout=nhwc", CONV " layout=nhwc");
  expect_spelling(CONV " x.layout=nhwc y.layout=nhwc", CONV " layout=nhwc w.layout=nchw");
  expect_spelling(GEMM " b.strides=1,4 a.layout=nhwc", GEMM " ta=1 tb=1");
}

TEST(strides_beat_a_layout_which_beats_a_transpose) {
  expect_spelling(GEMM " ta=1 a.layout=nchw", GEMM);
  expect_spelling(GEMM " ta=1 a.layout=nchw a.strides=20,5,1", GEMM " a.strides=20,5,1");
}

TEST(layouts_that_differ_only_at_size_1_stay_apart) {
  expect_spelling("batchnorm.fwd x=4x3x1x1 layout=nhwc", "batchnorm.fwd x=4x3x1x1 layout=nhwc");
}

TEST(equal_types_have_one_spelling) {
  expect_spelling(GEMM " a.dtype=bf16 b.dtype=bf16", GEMM " dtype=bf16 c.dtype=f32");
  expect_spelling(GEMM " dtype=f16 b.dtype=f32 c.dtype=f32", GEMM " a.dtype=f16");
}

TEST(every_canonical_spelling_gives_the_same_problem_back) {
  static const char *const storage[] = {".dtype=f16", ".dtype=f64", ".layout=nhwc", ".layout=nchw",
                                        ".offset=5"};
  g_autoptr(GRand) random = g_rand_new_with_seed(1);
  for (int round = 0; round < 200; round++)
    for (int i = 0; om_ops[i]; i++) {
      g_autoptr(om_line) line = om_line_parse(NULL, om_ops[i]->example, NULL);
      om_line_set(line, "dtype", g_rand_boolean(random) ? "bf16" : "f32");
      om_line_set(line, "layout", g_rand_boolean(random) ? "nhwc" : "nchw");
      for (const om_tensor_rule *tensor = om_ops[i]->tensors; tensor->name; tensor++) {
        g_autofree char *setting = g_strconcat(tensor->name, storage[g_rand_int(random) % 5], NULL);
        g_auto(GStrv) pair = g_strsplit(setting, "=", 2);
        if (!(om_holds_indices(tensor) || tensor->dtype) || !g_str_has_suffix(pair[0], "dtype"))
          om_line_set(line, pair[0], pair[1]);
      }
      g_autoptr(om_case) first = om_case_resolve(line, NULL);
      g_autoptr(om_case) second = parse(first->text);
      g_autofree om_problem *a = om_problem_new(first, first->tensors),
                            *b = om_problem_new(second, second->tensors);
      g_assert_cmpstr(first->text, ==, second->text);
      g_assert_cmpmem(a, a->size, b, b->size);
    }
}

TEST(a_problem_describes_itself) {
  g_autoptr(om_case) c = parse(CONV " stride=2 pad=1,0 beta=0.5 bias=1 layout=nhwc dtype=f16");
  g_autofree om_problem *p = om_problem_new(c, c->tensors);
  g_assert_true(om_is_op(p, "conv.fwd"));
  g_assert_cmpmem(om_integers(p, "stride"), 16, ((int64_t[]){2, 2}), 16);
  g_assert_cmpmem(om_integers(p, "pad_end"), 16, ((int64_t[]){1, 0}), 16);
  g_assert_cmpfloat(om_real(p, "beta"), ==, 0.5);
  g_assert_cmpint(om_integer(p, "groups"), ==, 1);
  g_assert_null(om_integers(p, "kernel"));
  g_assert_cmpint(om_tensor_index(p, "y"), ==, 3);
  const om_tensor *y = om_tensor_named(p, "y");
  g_assert_cmpmem(y->dims, 32, ((int64_t[]){2, 6, 4, 3}), 32);
  g_assert_cmpmem(y->strides, 32, ((int64_t[]){72, 1, 18, 6}), 32);
  g_assert_cmpint(y->access, ==, OM_READ | OM_WRITE);
  g_assert_cmpint(y->dtype, ==, OM_F16);
  g_assert_true(om_is_dense(y, OM_NHWC) && !om_is_dense(y, OM_NCHW));
}

/* Plugins that are already built depend on these. */
TEST(the_interface_keeps_its_layout) {
  g_assert_cmpuint(offsetof(om_tensor, strides), ==, 120);
  g_assert_cmpuint(offsetof(om_key, value_at), ==, 40);
  g_assert_cmpuint(offsetof(om_problem, tensors_at), ==, 68);
}

TEST(mistakes_in_typing_name_their_cause) {
  expect_error("conv.fw x=1x1x1", "did you mean conv.fwd?");
  expect_error(CONV " strde=2", "no key 'strde'; did you mean stride?");
  expect_error("conv.fwd x=2x4x8x8 w=6x2x3x3 grups=2", "did you mean groups?");
  expect_error("conv.dgrad x=1x1x1 w=1x1x1 bias=1", "conv.dgrad has no key 'bias'");
  expect_error("conv.fwd x=2x4x8x8", "needs w=");
  expect_error("x=2x2", "starts with its op");
  expect_error(CONV " pad=1 pad=2", "pad is given twice");
  expect_error(CONV " pad= stride=2", "pad= needs a value");
  expect_error(CONV " pad", "expected key=value, not 'pad'");
  expect_error(CONV " pad=1,2,3", "one value or 2, not 3");
  expect_error(CONV " pad=1.5", "whole number");
  expect_error(CONV " stride=0", "at least 1");
  expect_error(CONV " bias=2", "at most 1");
  expect_error(CONV " beta=nan", "finite");
  expect_error(CONV " beta=1e-60", "too near 0");
  expect_error(CONV " bias.dtype=f61", "the choices are");
  expect_error(CONV " inplace=1", "no key 'inplace'");
  expect_error(CONV " beta=0,5", "finite");
  expect_error(CONV " dtype=f12", "the choices are f64, f32, f16, bf16");
  expect_error(CONV " name=\"open", "never closed");
}

TEST(impossible_shapes_name_their_cause) {
  expect_error("gemm a=2x3 b=4x5", "a has 3 columns but b has 4 rows");
  expect_error("gemm a=2x2x3 b=3x3x5", "batch");
  expect_error("gemm a=2x0 b=0x2", "at least 1");
  expect_error("gemm a=3 b=3x2", "number of axes");
  expect_error(CONV " dilation=4", "along axis 2, w spans 9");
  expect_error("conv.fwd x=1x4x8 w=3x2x1 groups=2", "does not divide");
  expect_error("batchnorm.fwd x=1x8x1", "needs two");
  expect_error(CONV " y.strides=1,1,1,1", "overlap");
  expect_error(CONV " x.strides=1,1", "expected 4 values");
  expect_error(CONV " x.strides=-1,1,1,1", "from 0");
}

TEST(sizes_that_overflow_are_refused) {
  expect_error("gemm a=4294967296x4294967296 b=4294967296x1", "overflows");
  expect_error("gemm a=99999999999999999999x1 b=1x1", "64 bits");
  expect_error("gemm a=100000000000x1 b=1x100000000000", "size of c overflows");
  expect_error("conv.fwd x=1x1x1x1x1 w=1x1x1x1x1 pad=2000000000", "size of y overflows");
  expect_error("gemm a=9x2 b=2x2 a.strides=281474976710656,1", "overflows");
}

TEST(outputs_may_interleave_without_overlapping) {
  expect_spelling("gemm a=2x1 b=1x3 c.strides=3,2", "gemm a=2x1 b=1x3 c.strides=3,2");
  expect_error("gemm a=2x1 b=1x3 c.strides=4,2", "overlap");
}

TEST(what_a_forward_pass_wrote_cannot_overlap) {
  expect_error("maxpool.bwd x=2x2x4 kernel=2 indices.strides=0,2,1", "an output of maxpool.fwd");
  expect_error("layernorm.bwd x=4x9 mean.strides=0,1", "mean.strides overlap");
  expect_spelling("layernorm.bwd x=4x9 x.strides=0,1", "layernorm.bwd x=4x9 x.strides=0,1");
}

TEST(choices_axes_and_derived_defaults_have_one_spelling) {
  expect_spelling("act.fwd x=3 fn=ReLU slope=0.5", "act.fwd x=3 fn=relu");
  expect_spelling("softmax.fwd x=2x3x4 axis=2", "softmax.fwd x=2x3x4");
  expect_spelling("softmax.fwd x=2x3x4 axis=-2", "softmax.fwd x=2x3x4 axis=1");
  expect_spelling("reduce x=2x3x4 fn=sum axes=-1,0", "reduce x=2x3x4 fn=sum axes=0,2");
  expect_spelling("reduce x=2x3 fn=sum axes=1,0", "reduce x=2x3 fn=sum");
  expect_spelling("attention.fwd q=1x1x2x16 k=1x1x2x16 scale=0.25 layout=nhwc",
                  "attention.fwd q=1x1x2x16 k=1x1x2x16");
  expect_spelling("ctc x=9x2x3 target_lengths=2,2 input_lengths=9", "ctc x=9x2x3 target_lengths=2");
  expect_spelling("avgpool.fwd x=1x1x8 kernel=2 stride=2 ceil=1 count_pad=0",
                  "avgpool.fwd x=1x1x8 kernel=2");
  expect_spelling("sgd x=3 nesterov=1 dampening=0.5 step=1", "sgd x=3");
  expect_spelling("sgd x=3 momentum=0.9 step=7", "sgd x=3 momentum=0.9");
}

TEST(impossible_cases_of_every_family_name_their_key) {
  expect_error("topk x=3x4 k=5", "k=5 is more than the 4 values");
  expect_error("softmax.fwd x=3x4 axis=2", "axis=2: the shape's axes are 0 to 1");
  expect_error("reduce x=3x4 fn=sum axes=1,-1", "twice");
  expect_error("act.fwd x=3 fn=swish", "fn=swish: the choices are relu,");
  expect_error("maxpool.fwd x=1x1x4 kernel=3 dilation=3 pad=1", "kernel spans 7, but x has only 6");
  expect_error("maxpool.fwd x=1x1x2 kernel=2 dilation=3 pad=1", "only padding");
  expect_error("avgpool.fwd x=1x1x4 kernel=3 pad=2", "pad=2 is more than half");
  expect_error("ctc x=5x2x3 target_lengths=1 input_lengths=5,6",
               "input_lengths has 6, but x has only 5");
  expect_error("ctc x=5x2x3 target_lengths=1,1,1", "one value or 2");
  expect_error("ctc x=5x2x3 target_lengths=1 blank=3", "blank=3");
  expect_error("ctc x=5x4000000000x3 target_lengths=1", "at most 1048576 items");
  expect_error("binary a=2x3 b=2 fn=add", "do not broadcast");
  expect_error("binary a=3 b=2x3 fn=add inplace=1", "inplace=1 needs a and y");
  expect_error("gather x=2x3 indices=3x3 axis=1", "indices is larger than x along axis 0");
  expect_error("gather x=2x3 indices=2x3 axis=1 indices.dtype=f32", "no key 'indices.dtype'");
  expect_error("maxunpool.fwd x=1x1x4 y=1x1x2", "fewer places");
  expect_error("attention.fwd q=1x3x2x4 k=1x2x2x4", "not a multiple");
}

TEST(impossible_grids_and_packed_tensors_name_their_key) {
  expect_error("gemm a=4x64 b=64x8 b.dtype=i8 b_scale=3x8", "b_scale has 3 blocks along axis 0");
  expect_error("gemm a=4x64 b=64x8 b.dtype=i8 b_scale=8", "b_scale needs 2 sizes");
  expect_error("gemm a=4x64 b=64x8 a_scale=1x1", "a_scale is for a factor of eight or four bits");
  expect_error("gemm a=4x64 b=64x8 b.dtype=e4m3 b_zero=1x1", "b_zero is for a factor of integers");
  expect_error("gemm a=4x64 b=64x7 b.dtype=i4", "b.dtype");
  expect_error("gemm a=4x63 b=63x8 tb=1 b.dtype=e2m1", "b.dtype");
  expect_error("quantize x=4x64 scale=4x5", "scale has 5 blocks along axis 1");
  expect_error("quantize x=4x64 saturate=0", "saturate=0 needs a type with NaN");
}

TEST(types_have_their_usual_names_too) {
  expect_spelling("copy x=4 dtype=Float16 y.dtype=bfloat16", "copy x=4 dtype=f16 y.dtype=bf16");
  expect_spelling("copy x=4 dtype=fp16 y.dtype=float32", "copy x=4 dtype=f16 y.dtype=f32");
  expect_spelling("copy x=4 dtype=double", "copy x=4 dtype=f64");
}

TEST(other_libraries_names_get_a_suggestion) {
  const char *const names[][2] = {
      {"conv2d x=1", "conv.fwd"},         {"matmul a=1", "gemm"},
      {"softmax x=1", "softmax.fwd"},     {"layer_norm_backward x=1", "layernorm.bwd"},
      {"MaxPool2d x=1", "maxpool.fwd"},   {"ReLU x=1", "act.fwd fn=relu"},
      {"conv2d.wgrad x=1", "conv.wgrad"}, {CONV " padding=1", "pad"},
      {"softmax.fwd x=4 dim=0", "axis"},  {"maxpool.fwd x=1x1x4 kernel_size=2", "kernel"}};
  for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
    g_autofree char *hint = g_strdup_printf("did you mean %s?", names[i][1]);
    expect_error(names[i][0], hint);
  }
  expect_error("fourier x=1", "`opmatch ops` lists them");
}

TEST(only_the_elements_that_indices_pick_count_as_traffic) {
  g_autoptr(om_case) gather = parse("gather x=1000x8 indices=2x8 axis=0"),
                     scatter = parse("scatter_add x=2x8 y=1000x8 axis=0");
  g_assert_cmpfloat(om_case_traffic(gather), ==, 16 * (4 + 8 + 4));
  g_assert_cmpfloat(om_case_traffic(scatter), ==, 16 * (4 + 8 + 2 * 4));
}
