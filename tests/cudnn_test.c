/* The cudnn plugin on the real library, as far as that goes with no GPU. */
#include <dlfcn.h>
#include <opmatch/plugin.h>

#include "core/case/problem.h"
#include "core/case/suite.h"
#include "tests/support/support.h"

#define CUDNN "lib/opmatch/plugins/cudnn.so"
#define ON_CPU "tests/cuda/cudnn_on_cpu.so"
#define GRAPHS_ON_CPU "tests/cuda/cudnn_graphs_on_cpu.so"
#define EXPLAIN OPMATCH " explain -b cudnn,device=h100"
#define DILATED "'conv.wgrad x=32x64x2000 w=64x64x3 pad=128 dilation=128'"

typedef struct {
  om_listing listing;
  GPtrArray *names;
  bool has_strict_and_deterministic;
} offers;

static void collect(om_listing *listing, const om_algorithm *algorithm) {
  offers *o = (offers *)listing;
  if (!(algorithm->flags & OM_LAST_RESORT))
    g_ptr_array_add(o->names, g_strdup(algorithm->name));
  o->has_strict_and_deterministic |= !algorithm->declares || !*algorithm->declares;
}

typedef struct {
  int planned, compiled;
  bool has_strict_and_deterministic;
} tally;

/* The definition may be NULL. */
static tally plan_engines(const om_plugin *plugin, void *state, const char *definition,
                          const char *text) {
  g_autoptr(GPtrArray) entries = om_suite_load(
      (char *[]){(char *)(definition ? definition : text), definition ? (char *)text : NULL, NULL},
      NULL, NULL);
  g_autoptr(om_case) c = om_entry_case(entries->pdata[0]);
  g_autofree om_problem *problem = om_problem_new(c, c->tensors);
  g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
  offers o = {{sizeof(om_listing), collect}, names};
  om_message why = {""};
  if (plugin->list(state, problem, &o.listing, &why) != OM_OK)
    g_error("%s has no engine: %s", text, why.text);
  tally made = {.has_strict_and_deterministic = o.has_strict_and_deterministic};
  for (guint i = 0; i < names->len; i++) {
    void *plan = NULL;
    om_status status = plugin->prepare(state, problem, names->pdata[i], &plan, &why);
    if (status == OM_OK)
      plugin->release(state, plan);
    /* An engine that is compiled at run time gets as far as handing its code to the driver. */
    else if (!strstr(why.text, "CUDNN_STATUS_EXECUTION_FAILED_CUDA_DRIVER"))
      g_error("%s, %s: %s", text, (char *)names->pdata[i], why.text);
    made.planned += status == OM_OK;
    made.compiled += status != OM_OK;
  }
  return made;
}

/* Returns how many plans were finished. */
static int plan_every_engine(const om_plugin *plugin, void *state, const char *text) {
  tally made = plan_engines(plugin, state, NULL, text);
  if (!made.has_strict_and_deterministic)
    g_error("%s has no engine that declares nothing", text);
  g_assert_cmpint(made.planned, >, 0);
  return made.planned;
}

static const om_plugin *open_for_h100(om_backend *backend) {
  const om_plugin *plugin =
      ((const om_plugin *(*)(void))dlsym(dlopen(CUDNN, RTLD_NOW), "opmatch_plugin"))();
  om_message why = {""};
  g_assert_cmpint(plugin->open(&(om_option){"device", "h100"}, 1, backend, &why), ==, OM_OK);
  return plugin;
}

TEST(every_engine_of_every_shipped_convolution_is_planned_from_its_name) {
  if (skipped_without(CUDNN))
    return;
  om_backend backend = {sizeof backend};
  const om_plugin *plugin = open_for_h100(&backend);
  g_autoptr(GPtrArray) entries =
      om_suite_load((char *[]){(char *)sample_of("quick resnet50 wavenet", 7), NULL}, NULL, NULL);
  int cases = 0, plans = 0;
  for (guint i = 0; i < entries->len; i++) {
    const char *text = ((om_entry *)entries->pdata[i])->text;
    cases += g_str_has_prefix(text, "conv.");
    plans += g_str_has_prefix(text, "conv.") ? plan_every_engine(plugin, backend.state, text) : 0;
  }
  plugin->close(backend.state);
  g_test_message("%d plans for %d convolutions", plans, cases);
  g_assert_cmpint(cases, >, SANITIZED ? 0 : 15);
}

TEST(a_fused_convolution_is_planned_beside_its_two_halves) {
  if (skipped_without(CUDNN))
    return;
  om_backend backend = {sizeof backend};
  const om_plugin *plugin = open_for_h100(&backend);
  plan_every_engine(plugin, backend.state, "conv_bias_act x=8x64x56x56 w=64x64x3x3 bias=64 pad=1");
  plan_every_engine(plugin, backend.state, "conv.fwd x=8x64x56x56 w=64x64x3x3 bias=1 pad=1");
  tally relu = plan_engines(plugin, backend.state, NULL, "act.fwd x=8x64x56x56 fn=relu");
  g_assert_cmpint(relu.planned, >, 0);
  tally gelu = plan_engines(plugin, backend.state, NULL,
                            "conv_bias_act x=8x64x56x56 w=64x32x3x3 bias=64 groups=2 pad=1 fn=gelu "
                            "layout=nhwc dtype=f16");
  g_assert_cmpint(gelu.compiled, >, 0);
  plugin->close(backend.state);
}

TEST(a_product_with_an_epilogue_is_compiled) {
  if (skipped_without(CUDNN))
    return;
  static const char *const cases[][2] = {
      {NULL, "linear_bias_act x=16x256 w=128x256 bias=128 dtype=bf16"},
      {"op f(x, w, b, r) -> y; y = r - clamp(gelu(x @ w + b) ** 2, 1, 6); end",
       "f x=2x3x16x32 w=32x64 b=64 r=2x3x16x64 dtype=f16"},
  };
  om_backend backend = {sizeof backend};
  const om_plugin *plugin = open_for_h100(&backend);
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
    g_assert_cmpint(plan_engines(plugin, backend.state, cases[i][0], cases[i][1]).compiled, >, 0);
  plugin->close(backend.state);
}

/* Every key, in each pass. Plain forward attention is left out: it is one operation, with no steps.
 */
static const char *attention_suite(void) {
  return write_text(
      "attention.suite",
      "let each=attention.{fwd lse=1,bwd} dtype=bf16\n"
      "let sizes=q=2x4x5x8 k=2x2x7x8\n"
      "${each} ${sizes} {causal=1,window=3} align={start,end}\n"
      "${each} ${sizes} {softcap=2 mask=2x1x5x7,sinks=1 v=2x2x7x16,mask=1x4x1x7 causal=1}\n"
      "${each} q=3x2x6x8 k=3x2x4x8 key_lengths=4,0,3 {causal=0,window=2 align=end}\n"
      "${each} ${sizes} key_lengths=2,7 k.strides=112,8,16,1\n"
      "attention.bwd ${sizes} key_lengths=2,7 dk.strides=112,8,16,1 dtype=f16\n"
      "let items=batch=3 key_lengths=9,2,4 dtype=f16 lse=1\n"
      "attention.ragged q=6x4x8 k={8x4x2x8,20x2x8} ${items} query_lengths=1,0,5 "
      "{causal=1,window=3 softcap=2 sinks=1}\n"
      "attention.ragged q={3,6}x4x8 k={8x4x2x8,20x2x8} ${items} causal=1\n");
}

TEST(the_steps_and_tables_of_attention_give_the_right_answers) {
  if (skipped_without(GRAPHS_ON_CPU))
    return;
  g_auto(ran) r = judged("check -q --require-support -b " GRAPHS_ON_CPU " %s", attention_suite());
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 40);
  result_with(&r, "algorithm", "eng0:ordered+zero");
}

TEST(the_real_library_has_engines_for_every_key_of_attention) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) r = shell(EXPLAIN " %s", attention_suite());
  assert_status(r, 0);
  assert_lacks(r.out, "unsupported");
}

TEST(attention_is_compiled_from_the_names_of_its_engines) {
  if (skipped_without(CUDNN))
    return;
  static const char *const cases[] = {
      "attention.bwd q=2x4x64x64 k=2x2x80x64 key_lengths=80,9 window=9 softcap=5 dtype=f16",
      "attention.ragged q=3x8x64 k=40x16x2x64 batch=3 key_lengths=100,3,77 lse=1 dtype=bf16"};
  om_backend backend = {sizeof backend};
  const om_plugin *plugin = open_for_h100(&backend);
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
    g_assert_cmpint(plan_engines(plugin, backend.state, NULL, cases[i]).compiled, >, 0);
  plugin->close(backend.state);
}

static bool has_line(const char *text, const char *pattern) {
  return g_regex_match_simple(pattern, text, G_REGEX_MULTILINE, 0);
}

TEST(explain_tells_tf32_and_nondeterministic_engines_from_the_rest) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) r = shell(EXPLAIN " " DILATED);
  assert_status(r, 0);
  g_assert_true(has_line(r.out, "B  declares tf32, spreads_nan$"));
  g_assert_true(has_line(r.out, "B  declares spreads_nan, nondeterministic$"));
  g_assert_true(has_line(r.out, "B$"));
  g_auto(ran) strict = shell(EXPLAIN ",env.NVIDIA_TF32_OVERRIDE=0 " DILATED " 'gemm a=8x8 b=8x8'");
  assert_contains(strict.out, "cublas");
  assert_lacks(strict.out, "tf32");
}

TEST(only_an_engine_with_the_strict_note_keeps_nan_to_its_place) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) r = shell(EXPLAIN " 'conv.{fwd,dgrad,wgrad} x=8x64x56x56 w=64x64x3x3 pad=1'");
  g_assert_true(has_line(r.out, " eng0 .*B$"));
  g_assert_true(has_line(r.out, " eng[1-9].*spreads_nan"));
}

TEST(engines_declare_only_what_their_op_can_do) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) half = shell(EXPLAIN " " DILATED " --with dtype=f16");
  assert_contains(half.out, "truncating");
  assert_contains(half.out, "half_partials=");
  assert_lacks(half.out, "tf32");
  g_auto(ran) gelu = shell(EXPLAIN " 'act.fwd x=32x1024 fn=gelu'");
  assert_contains(gelu.out, " eng");
  assert_lacks(gelu.out, "declares");
  g_auto(ran) peak = shell(EXPLAIN " 'reduce x=8x64 fn=max axes=1' 'binary a=64 b=64 fn=max'");
  g_assert_true(g_regex_match_simple("eng.*drops_nan\n(.*\n)+.*eng.*drops_nan", peak.out, 0, 0));
  g_auto(ran) gaps = shell(EXPLAIN " 'reduce x=8x64 fn=sum axes=1 y.strides=2,1'");
  assert_lacks(gaps.out, " eng");
}

TEST(the_real_library_takes_the_descriptors_of_every_op) {
  if (skipped_without(CUDNN))
    return;
  const char *suite = write_text(
      "taken.suite",
      "let each=dtype={f32,f16,bf16} layout={nchw,nhwc}\n"
      "conv.{fwd bias=1,dgrad,wgrad bias=1} x=2x8x9x9 w=8x2x3x3 groups=4 pad=1,0 pad_end=2 beta=1 "
      "${each}\n"
      "conv.{fwd,dgrad,wgrad} {x=2x3x5x5x5 w=4x3x2x2x2, x=2x3x9 w=4x3x2 dtype=f64}\n"
      "batchnorm.{fwd,infer,bwd} x={4x16,4x16x5,4x16x5x5,4x3x2x2x2} ${each}\n"
      "{layernorm,rmsnorm}.{fwd,bwd} x=4x6x64 dtype={f32,f16,bf16}\n"
      "{max,avg}pool.{fwd,bwd} x={2x8x9,2x8x9x9,2x8x5x5x5} kernel=3 stride=2 pad=1 ${each}\n"
      "softmax.{fwd,bwd} x=2x5x6x7 axis={0,1,3} ${each}\n"
      "act.{fwd,bwd} x=2x8x5x5 fn={relu,leaky_relu,sigmoid,tanh,gelu,gelu_tanh,silu} ${each}\n"
      "binary a=2x8x5x5 b=2x8x5x5 fn={add,sub,mul,div,max} ${each}\n"
      "reduce x=2x8x5x5 axes=2,3 fn={sum,mean,max,min} ${each}\n"
      "attention.fwd q=2x8x64x64 k=2x2x80x64 causal={0,1} dtype={f16,bf16}\n"
      "ctc x=50x3x28 target_lengths=12,0,20 input_lengths=50,31,44 zero_infinity={0,1}\n");
  const char *sample = sample_of(suite, 1);
  g_auto(ran) r = shell(EXPLAIN " %s", sample), cases = shell("sed 's/ count=.*//' %s", sample);
  assert_status(r, 0);
  g_auto(GStrv) lines = g_strsplit(g_strchomp(cases.out), "\n", -1);
  g_assert_cmpuint(g_strv_length(lines), >, SANITIZED ? 30 : 350);
  for (char **line = lines; *line; line++) {
    g_autofree char *offer =
        g_strdup_printf("^\\Q%s\\E( +\\d+ times)?\n  cudnn +\\S+\\s+workspace ", *line);
    if (!has_line(r.out, offer))
      g_error("cuDNN offers no algorithm for %s", *line);
  }
}

/* The graph of a case as cuDNN logs it, in JSON with single quotes. */
static ran logged_graph(const char *text) {
  return shell("CUDNN_LOGLEVEL_DBG=3 CUDNN_LOGDEST_DBG=stdout " EXPLAIN
               " '%s' 2>&1 | grep operationGraph | tr '\"' \"'\"",
               text);
}

TEST(cudnn_reads_a_graph_as_the_case_means_it) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) conv = logged_graph("conv.dgrad x=2x6x20 w=4x3x3 groups=2 stride=2 pad=1 pad_end=3 "
                                  "dilation=4 beta=0.5 layout=nhwc dy.offset=1");
  assert_contains(
      conv.out, "'name':'1','dataType':'CUDNN_DATA_FLOAT','dim':[2,6,1,20],'stride':[120,1,120,6]");
  assert_contains(conv.out,
                  "'name':'2','dataType':'CUDNN_DATA_FLOAT','dim':[4,3,1,3],'stride':[9,1,9,3]");
  assert_contains(conv.out, "'ptrAlignment':4,");
  assert_contains(conv.out,
                  "'mode':'CUDNN_CROSS_CORRELATION','mathPrec':'CUDNN_DATA_FLOAT','alpha':1.0,"
                  "'beta':0.5,'pad_upper':[0,3],'pad_lower':[0,1],'stride':[1,2],'dilation':[1,4],"
                  "'dX':'1','W':'2','dY':'3','groupCount':2");
  g_auto(ran) run = logged_graph("act.fwd x=32x64x2000 fn=gelu");
  assert_contains(run.out, "'dim':[4000,1024,1,1],'stride':[1024,1,1024,1024]");
  g_auto(ran) norm = logged_graph("layernorm.fwd x=2x3x4x8 axis=2 dtype=f16");
  assert_contains(norm.out, "'CUDNN_DATA_HALF','dim':[6,32,1,1]");
  assert_contains(norm.out, "'CUDNN_DATA_HALF','dim':[1,32,1,1]");
  assert_contains(norm.out, "'CUDNN_DATA_FLOAT','dim':[6,1,1,1]");
}

TEST(cudnn_reads_a_defined_op_as_its_definition_means_it) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) conv = logged_graph(
      "conv_bias_act x=2x8x20 w=8x4x3 bias=8 groups=2 stride=2 pad=1 dilation=4 dtype=f16");
  assert_contains(conv.out, "'CUDNN_DATA_HALF','dim':[1,8,1,1]");
  assert_contains(conv.out,
                  "'CUDNN_DATA_FLOAT','dim':[2,8,1,7],'stride':[56,7,7,1],'isVirtual':true");
  assert_contains(conv.out, "'beta':0.0,'pad':[0,1],'stride':[1,2],'dilation':[1,4]");
  assert_contains(conv.out, "'groupCount':2");
  g_auto(ran) product = logged_graph(
      write_text("a.suite", "op f(x, w, r) -> y; y = elu(leaky_relu(r - x @ w.T, 0.25), 0.5); end\n"
                            "f x=2x3x16x32 w=64x32 r=64\n"));
  assert_contains(product.out, "'dim':[6,16,32],'stride':[512,32,1]");
  assert_contains(product.out, "'dim':[1,32,64],'stride':[2048,1,32]");
  assert_contains(product.out, "'name':'3','dataType':'CUDNN_DATA_FLOAT','dim':[1,1,64]");
  g_assert_true(has_line(
      product.out, "POINTWISE_SUB'[^}]*'X':'3'.*'lowerClipSlope':0.25.*ELU_FWD'[^}]*'alpha':0.5"));
}

TEST(a_fused_graph_declares_the_habits_of_its_inputs_and_steps) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) r = shell(EXPLAIN " 'op f(r: f32, x, w) -> y; y = maximum(tanh(x @ w), r); end' "
                                "'f r=64 x=16x32 w=32x64 dtype=f16' | tr -s ' \\n' ' '");
  assert_contains(r.out, "declares approximate=0.0005, truncating, drops_nan, spreads_nan");
}

TEST(a_refusal_names_the_rule) {
  if (skipped_without(CUDNN))
    return;
  static const char *const refusals[][2] = {
      {"ctc x=9x1x5 target_lengths=2 blank=4", "cuDNN's CTC needs blank=0"},
      {"ctc x=700x1x5 target_lengths=300", "label length 300 is over 255"},
      {"ctc x=9x1x5 target_lengths=4 input_lengths=3", "over its input length, 3"},
      {"ctc x=9x1x5 target_lengths=6 zero_infinity=1", "has no zero_infinity"},
      {"ctc x=9x1x5 target_lengths=2 dtype=f16", "needs dtype=f32"},
      {"attention.fwd q=1x1x4x8 k=1x1x4x8", "needs dtype=f16 or bf16"},
      {"attention.fwd q=1x1x4x12 k=1x1x4x12 dtype=f16", "a multiple of 8, not 12"},
      {"attention.fwd q=1x1x4x8 k=1x1x4x8 v=1x1x4x264 dtype=f16", "of v of at most 256"},
      {"attention.fwd q=1x1x4x8 k=1x1x6x8 dtype=f16 causal=1 align=end mask=1x1x4x6",
       "a mask only with align=start"},
      {"attention.fwd q=1x1x1x8 k=1x1x6x8 dtype=f16 sinks=1", "sinks only with more than one"},
      {"attention.bwd q=1x1x1x8 k=1x1x1x8 dtype=f16", "more than one row in q or in k"},
      {"attention.ragged q=2x1x8 k=4x3x1x8 batch=2 dtype=f16", "a power of two, not 3"},
      {"maxpool.fwd x=1x1x8x8 kernel=2 indices=1", "needs indices=0"},
      {"maxpool.fwd x=1x1x8x8 kernel=2 dilation=2", "needs dilation=1"},
      {"avgpool.fwd x=1x1x9x9 kernel=2 ceil=1", "needs ceil=0"},
      {"batchnorm.infer x=2x3x4 y.layout=nhwc", "x and y to have the same strides"},
      {"batchnorm.infer x=2x3x4 dtype=f16 scale.dtype=f16", "needs scale in f32"},
      {"layernorm.fwd x=4x8 x.strides=16,2", "needs x to be dense"},
      {"gemm a=4x4 b=4x4 a.strides=16,2", "the rows or the columns of a to be dense"},
      {"gemm a=4x4 b=4x4 b.dtype=f16", "needs a and b to have one type"},
      {"copy x=4x4 x.strides=0,1", "no stride of 0, as x has"},
      {"softmax.fwd x=65536x65536", "counts in 32 bits"},
      {"conv.fwd x=1x2x4x4 w=2x2x1x1 w.dtype=f16", "graph engines takes this case (cuDNN says: "},
      {"attention.fwd q=1x1x4x8 k=1x1x4x8 dtype=f16 v.offset=1",
       "each row of v to start at a multiple of 16"},
      {"layernorm.fwd x=4x8 x.offset=1", "x to start at a multiple of 16"},
      {"act.fwd x=64 fn=leaky_relu slope=2", "a slope of at most 1"},
      {"act.fwd x=2097143 fn=gelu", "rows of at most 2097120"},
      {"conv_bias_act x=2x8x6x6 w=8x8x1x1 bias=8 fn=gelu", "those that fuse need layout=nhwc"},
      {"linear_bias_act x=8x8 w=8x8 bias=8 fn=leaky_relu slope=2", "a slope of at most 1"},
      {"linear_bias_act x=2x3x8x8 w=8x8 bias=8 x.strides=256,64,8,1", "those of x do not merge"},
      {"linear_bias_act.bwd x=8x8 w=8x8 bias=8", "is a backward pass"},
      {"swiglu gate=8 up=8", "swiglu has no convolution or matrix product"},
      {"topk x=8 k=2", "cuDNN has no topk"},
  };
  g_autoptr(GString) cases = g_string_new(NULL);
  for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
    g_string_append_printf(cases, " '%s'", refusals[i][0]);
  g_auto(ran) r = shell(EXPLAIN "%s | tr -s ' \\n' ' '", cases->str);
  g_auto(GStrv) reasons = g_strsplit(r.out, "unsupported:", -1);
  g_assert_cmpint(g_strv_length(reasons), ==, G_N_ELEMENTS(refusals) + 1);
  for (size_t i = 0; i < G_N_ELEMENTS(refusals); i++)
    assert_contains(reasons[i + 1], refusals[i][1]);
}

TEST(with_no_gpu_it_says_why_it_cannot_run) {
  if (skipped_without(CUDNN))
    return;
  g_auto(ran) r = shell("CUDA_VISIBLE_DEVICES= " OPMATCH " backends");
  g_assert_true(has_line(r.out, "^cudnn\n  cannot run here .*(no NVIDIA driver|finds no GPU)"));
  assert_refused("check -b cudnn,device=h100 'copy x=1'", "it can only list its algorithms");
  assert_refused("explain -b cudnn,device=t4 'copy x=1'", "only for device=h100");
  assert_refused("explain -b cudnn,device=h100,gpu=0 'copy x=1'", "not both");
}

TEST(the_calls_outside_the_graph_api_get_the_right_arguments) {
  if (skipped_without(ON_CPU))
    return;
  const char *suite = write_text(
      "calls.suite",
      "let both=layout={nchw,nhwc}\n"
      "gemm a={,3x}5x7 b={,3x}7x4 ta={0,1} tb={0,1} {alpha=1, alpha=0.3 beta=-2 bias=1}\n"
      "gemm a={1,6}x8 b=8x{1,5} a.strides=11,1 bias=1\n"
      "gemm a=6x1 b=1x5 c.strides=1,7 beta=1 bias=1\n"
      "batchnorm.{fwd momentum=0.3,infer,bwd beta=0.5} eps=0.1 x={5x3,2x4x3,3x1x2x2,2x3x2x2x2} "
      "${both}\n"
      "let pool={maxpool.fwd,maxpool.bwd,avgpool.fwd,avgpool.bwd,avgpool.fwd count_pad=0}\n"
      "${pool} x={2x3x9,2x3x5x4x6} kernel=3 stride=2 pad=1 ${both}\n"
      "${pool} x=2x3x8x9 kernel=2,3 stride=3,1 pad=0,1 ${both}\n"
      "softmax.{fwd,bwd} x={2x5x3x4,1x5x1x4} axis={0,1,2,3} log={0,1} ${both}\n"
      "softmax.fwd x=2x5x3x4 axis={1,2} y.layout=nhwc\n"
      "act.{fwd,bwd} x=2x3x5 fn={relu,sigmoid,tanh,silu} ${both}\n"
      "act.fwd x=2x3x5 fn=relu {inplace=1,y.layout=nhwc,x.offset=1}\n"
      "binary {a=2x3x4x5 b=3x1x1, a=4x1 b=2x3x4x5, a=6 b=6 inplace=1} fn={add,sub,mul,max} "
      "${both}\n"
      "reduce x=2x3x4x5 {axes=1,axes=3,} fn={sum,mean,max,min} ${both}\n"
      "reduce x=2x3x4x5 axes=0,2 fn=sum ${both}\n"
      "copy x=2x3x4x5 {x,y}.layout=nhwc\n");
  g_auto(ran) r = judged("check -q --require-support -b " ON_CPU " %s", sample_of(suite, 1));
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), >, SANITIZED ? 25 : 300);
}

TEST(a_call_that_declines_only_when_it_runs_is_unsupported_and_no_error) {
  if (skipped_without(ON_CPU))
    return;
  g_auto(ran) r = judged("check -b " ON_CPU " '{copy x=4,gemm a=2x2 b=2x2} dtype={f32,bf16}'");
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "unsupported"), ==, 2);
  assert_contains(r.out, "cudnnTransformTensor gave CUDNN_STATUS_NOT_SUPPORTED");
}

#define FP8 "tb=1 a.dtype=e4m3 b.dtype=e4m3"

TEST(cublaslt_gets_its_operands_and_scales_right) {
  if (skipped_without(ON_CPU))
    return;
  const char *suite = write_text(
      "lt.suite",
      "gemm a={1,3}x32 b=32x4 tb=1 a.dtype=i8 b.dtype=i8 c.dtype=i32 beta={0,1}\n"
      "gemm a=3x32 b=32x4 " FP8 " a_scale=1x1 b_scale=1x1 alpha=0.5 beta=2 bias=1 dtype=bf16\n"
      "gemm a=3x32 b=32x4 tb=1 a.dtype=e5m2 b.dtype=e4m3 a_scale=3x1 b_scale=1x4\n"
      "gemm a=3x32 b=32x4 " FP8 " a_scale=3x1 b_scale=1x4 c.strides=1,3\n"
      "gemm a=1x32 b=32x4 " FP8 " a_scale=1x1 b_scale=1x4\n"
      "gemm a=2x256 b=256x4 " FP8 " a_scale=2x2 b_scale=2x4\n"
      "gemm a=2x256 b=256x256 " FP8 " a_scale=2x2 b_scale=2x2\n"
      "gemm a=2x2x3x32 b={32x4,2x2x32x4} " FP8 " a_scale=1x1x1x1\n"
      "gemm a=2x3x4x5 b={5x6,2x3x5x6}\n");
  g_auto(ran) r = judged("check -q --require-support -b " ON_CPU " %s", suite);
  assert_status(r, 0);
  g_assert_cmpint(count_verdicts(&r, NULL, "pass"), ==, 22);
}

TEST(each_fp8_algorithm_declares_the_length_of_its_sums) {
  if (skipped_without(ON_CPU))
    return;
  g_auto(ran) r = judged("check -b " ON_CPU " 'gemm a=2x1024 b=1024x4 " FP8 "'");
  assert_status(r, 0);
  g_assert_true(g_regex_match_simple(
      "cublaslt +pass .*short_sums=128\n.*cublaslt:fast +pass .*short_sums=1024\n", r.out, 0, 0));
}

TEST(what_cublas_lacks_is_refused_by_its_key) {
  if (skipped_without(ON_CPU))
    return;
  static const char *const cases[][2] = {
      {"gemm a=4x32 b=32x4 a.dtype=e4m3 b.dtype=e4m3", "tb=1"},
      {"gemm a=4x32 b=32x4 tb=1 b.dtype=i4", "b.dtype=i4"},
      {"gemm a=4x32 b=32x4 tb=1 a.dtype=i8 b.dtype=i8 c.dtype=i32 b_zero=1x1", "b_zero"},
      {"gemm a=4x32 b=32x4 tb=1 a.dtype=i8 b.dtype=i8 a_scale=1x1", "c.dtype=i32"},
      {"gemm a=4x32 b=32x4 " FP8 " a_scale=4x1 b_scale=1x1", "a_scale and b_scale"},
      {"gemm a=4x32 b=32x4 " FP8 " a_scale=1x1 a_scale.dtype=e8m0", "a_scale.dtype"},
      {"gemm a=4x24 b=24x4 " FP8, "no kernel for these sizes"},
      {"gemm a=2x3x4x5 b=3x5x6", "b to have all of the batch axes"},
  };
  for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
    g_auto(ran) r = judged("check -b " ON_CPU " '%s'", cases[i][0]);
    assert_contains(field(result_with(&r, "verdict", "unsupported"), "reason"), cases[i][1]);
  }
  g_auto(ran) r = shell(EXPLAIN " 'conv.fwd x=1x4x5 w=4x4x3 w.dtype=i8 w_scale=4x1x1'");
  assert_contains(r.out, "no conv.fwd for w.dtype=i8");
}
