/* Times each conv.fwd of a table through libopmatch, in turns with what a program would write with
 * oneDNN alone: weights that are reordered once, and the faster of leaving the images as they are
 * and reordering them on each call. The cases are in f32 and two dimensions, with constant=w and
 * only a stride and a padding besides. */
#include <math.h>
#include <oneapi/dnnl/dnnl.h>
#include <opmatch/dispatch.h>

#include "core/base/machine.h"
#include "core/results/json.h"
#include "core/timing/statistics.h"

enum { X, W, Y, TENSORS, ROUNDS = 30, DISPATCHED = 2 };

static om_message why;
static dnnl_engine_t engine;
static dnnl_stream_t stream;

/* Both libraries have 0 for success. */
#define NEED(call) need(call, #call)

static void need(int status, const char *call) {
  if (status)
    g_error("%s failed. %s", call, why.text);
}

typedef struct {
  dnnl_primitive_t convolution, reorders[TENSORS];
  dnnl_memory_t given[TENSORS], wanted[TENSORS];
} program;

static void reorder(const program *p, int i) {
  dnnl_exec_arg_t arguments[] = {{i == Y ? DNNL_ARG_TO : DNNL_ARG_FROM, p->given[i]},
                                 {i == Y ? DNNL_ARG_FROM : DNNL_ARG_TO, p->wanted[i]}};
  if (p->reorders[i])
    NEED(dnnl_primitive_execute(p->reorders[i], stream, 2, arguments));
}

static program program_for(const om_problem *problem, void **data, bool keeps_layout) {
  static const dnnl_query_t queries[] = {dnnl_query_src_md, dnnl_query_weights_md,
                                         dnnl_query_dst_md};
  program p = {NULL};
  dnnl_memory_desc_t given[TENSORS], asked[TENSORS];
  for (int i = 0; i < TENSORS; i++) {
    dnnl_dims_t dims = {0}, strides = {0};
    memcpy(dims, om_tensor_at(problem, i)->dims, 4 * sizeof *dims);
    memcpy(strides, om_tensor_at(problem, i)->strides, 4 * sizeof *dims);
    NEED(dnnl_memory_desc_create_with_strides(&given[i], 4, dims, dnnl_f32, strides));
    NEED(dnnl_memory_desc_create_with_tag(&asked[i], 4, dims, dnnl_f32, dnnl_format_tag_any));
    asked[i] = keeps_layout && i != W ? given[i] : asked[i];
  }
  const int64_t *strides = om_integers(problem, "stride"), *pads = om_integers(problem, "pad");
  dnnl_dims_t stride = {strides[0], strides[1]}, pad = {pads[0], pads[1]}, gaps = {0};
  dnnl_primitive_desc_t description, step;
  NEED(dnnl_convolution_forward_primitive_desc_create(
      &description, engine, dnnl_forward_inference, dnnl_convolution_direct, asked[X], asked[W],
      NULL, asked[Y], stride, gaps, pad, pad, NULL));
  NEED(dnnl_primitive_create(&p.convolution, description));
  for (int i = 0; i < TENSORS; i++) {
    const_dnnl_memory_desc_t wanted = dnnl_primitive_desc_query_md(description, queries[i], 0);
    NEED(dnnl_memory_create(&p.given[i], given[i], engine, data[i]));
    p.wanted[i] = p.given[i];
    if (dnnl_memory_desc_equal(wanted, given[i]))
      continue;
    NEED(dnnl_memory_create(&p.wanted[i], wanted, engine, DNNL_MEMORY_ALLOCATE));
    NEED(dnnl_reorder_primitive_desc_create(&step, i == Y ? wanted : given[i], engine,
                                            i == Y ? given[i] : wanted, engine, NULL));
    NEED(dnnl_primitive_create(&p.reorders[i], step));
  }
  reorder(&p, W);
  return p;
}

static void run_program(const program *p) {
  dnnl_exec_arg_t arguments[] = {
      {DNNL_ARG_SRC, p->wanted[X]}, {DNNL_ARG_WEIGHTS, p->wanted[W]}, {DNNL_ARG_DST, p->wanted[Y]}};
  reorder(p, X);
  NEED(dnnl_primitive_execute(p->convolution, stream, TENSORS, arguments));
  reorder(p, Y);
  NEED(dnnl_stream_wait(stream));
}

static float *ones(uint64_t bytes) {
  float *values = g_aligned_alloc(bytes / sizeof *values + 1, sizeof *values, 256);
  for (uint64_t i = 0; i < bytes / sizeof *values; i++)
    values[i] = 1;
  return values;
}

/* The plain program's time over the dispatched one's. Its memory is left for the exit to free. */
static double relative_speed(om_dispatch_plan *plan) {
  const om_dispatch_choice *choice = om_dispatch_describe(plan);
  void *data[TENSORS], *workspace = ones(choice->workspace);
  for (int i = 0; i < TENSORS; i++)
    data[i] = ones(om_element_count(om_tensor_at(choice->problem, i)) * sizeof(float));
  NEED(om_dispatch_pack(plan, data, ones(choice->packed), workspace, NULL, &why));
  program programs[] = {program_for(choice->problem, data, false),
                        program_for(choice->problem, data, true)};
  GArray *times[DISPATCHED + 1];
  for (int way = 0; way <= DISPATCHED; way++)
    times[way] = g_array_new(FALSE, FALSE, sizeof(double));
  for (int turn = 0; turn < ROUNDS * (DISPATCHED + 1); turn++) {
    int way = (turn + turn / (DISPATCHED + 1)) % (DISPATCHED + 1), calls = -1; /* one warms up */
    double start = 0;
    for (; calls < 1 || om_now() - start < 1e-3; calls++) {
      start = calls ? start : om_now();
      if (way == DISPATCHED)
        NEED(om_dispatch_run(plan, data, workspace, NULL, &why));
      else
        run_program(&programs[way]);
    }
    g_array_append_vals(times[way], &(double){(om_now() - start) / calls}, 1);
  }
  return fmin(om_ratio_of(times[0], times[DISPATCHED]).median,
              om_ratio_of(times[1], times[DISPATCHED]).median);
}

int main(int argc, char **argv) {
  if (argc != 2)
    g_error("usage: plain_onednn TABLE");
  om_dispatch_table *table;
  NEED(om_dispatch_open(argv[1], NULL, &table, &why));
  NEED(dnnl_engine_create(&engine, dnnl_cpu, 0));
  NEED(dnnl_stream_create(&stream, engine, dnnl_stream_default_flags));
  g_autoptr(json_t) document = json_load_file(argv[1], 0, NULL);
  json_t *choices = json_object_get(document, "choices"), *choice;
  double logs = 0, worst = INFINITY;
  size_t i;
  json_array_foreach (choices, i, choice) {
    om_dispatch_plan *plan;
    NEED(om_dispatch_prepare(table, om_json_text(choice, "case"), 0, &plan, &why));
    double speed = relative_speed(plan);
    printf("%.3f %s: %s\n", speed, om_json_text(choice, "case"),
           om_dispatch_describe(plan)->algorithm);
    logs += log(speed);
    worst = fmin(worst, speed);
    om_dispatch_release(plan);
  }
  printf("%.3f times as fast in the geometric mean of %zu cases, and %.2f at worst\n",
         exp(logs / (double)i), i, worst);
  return 0;
}
