#include "core/proxy/stage.h"

#include <float.h>

#include "core/base/bytes.h"
#include "core/proxy/layout.h"

enum { ALIGNMENT = 256 };

/* A smaller case crosses a bus sooner than an examiner's kernels can start. */
enum { BYTES_WORTH_AN_EXAMINER = 1 << 20 };

/* In every floating-point type these read as NaN, which a sum spreads; as a small number, which
 * shows an addition; and as a huge one, which a maximum cannot swallow. */
static uint8_t poison(int round) {
  static const uint8_t bytes[] = {0xff, 0x3c, 0x7b};
  return bytes[round % 3];
}

/* Outputs have another byte than inputs, so that copying one element too many shows. */
uint8_t om_stage_guard(const om_stage *stage, int index) {
  return poison(stage->round + (stage->tensors[index].access & OM_WRITE ? 1 : 0));
}

static uint64_t round_up(uint64_t size, uint64_t step) {
  return (size + step - 1) / step * step;
}

double om_stage_footprint(const om_tensor *tensors, int count) {
  double bytes = 0;
  for (const om_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
    /* The arena; the master's copy of an input, or of an output that a repeat changes, or both; and
     * one to search for gaps. */
    int copies = 2 + (tensor->access == (OM_READ | OM_WRITE)) +
                 (tensor->access & OM_WRITE && has_gaps(tensor));
    om_tensor slice = slice_of(tensor);
    double pieces = far_axis(tensor) < 0 ? 1 : (double)tensor->dims[far_axis(tensor)];
    bytes +=
        copies * pieces *
        ((om_tensor_span(&slice) + (double)tensor->offset) * element_size(tensor) + 4 * OM_GUARD);
  }
  return bytes;
}

static void divide_region(om_regions *regions, int index, const om_tensor *tensor) {
  int axis = far_axis(tensor);
  uint64_t count = axis < 0 ? 1 : tensor->dims[axis],
           step = axis < 0 ? 0 : om_bytes_of(tensor->dtype, tensor->strides[axis]);
  regions->pieces[index].count = count;
  regions->pieces[index].step = step;
  regions->pieces[index].size = regions->tensors[index].size - (count - 1) * step;
}

void om_stage_copy(const om_stage *stage, int index, char *to, const char *from) {
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    om_copy_bytes(to + piece.at, from + piece.at, piece.size);
  }
}

static void describe_tensors(om_stage *stage) {
  om_job *job = &stage->job;
  job->may_stay = job->regions.workspace.at >= BYTES_WORTH_AN_EXAMINER;
  for (uint64_t i = 0; i < job->regions.count; i++) {
    const om_tensor *tensor = &stage->tensors[i];
    job->regions.access[i] = tensor->access;
    job->solid[i] = has_gaps(tensor) || om_tensor_overlaps(tensor) ? 0 : om_tensor_bytes(tensor);
    job->may_stay &= tensor->access & OM_WRITE ? job->solid[i] > 0 && !om_is_small(tensor->dtype)
                                               : far_axis(tensor) < 0;
  }
}

bool om_stage_init(om_stage *stage, const om_tensor *tensors, int count, uint64_t workspace,
                   om_arena *arena, om_arena *master, GError **error) {
  *stage =
      (om_stage){.arena = arena, .master = master, .job = {.regions.count = count, .calls = 1}};
  memcpy(stage->tensors, tensors, count * sizeof *tensors);
  uint64_t at = OM_PAGE;
  for (int i = 0; i < count; i++) {
    int twin = tensors[i].in_place_of - 1;
    if (twin >= 0) {
      stage->tensors[i].access |= OM_READ;
      stage->tensors[twin].access = 0;
      stage->job.regions.tensors[i] = stage->job.regions.tensors[twin];
      stage->job.regions.pieces[i] = stage->job.regions.pieces[twin];
      stage->job.data_at[i] = stage->job.data_at[twin];
      continue;
    }
    /* Each starts at its own place in a page, or they would all compete for the same cache sets. */
    uint64_t lead =
        OM_GUARD + (2 * i + 1) * ALIGNMENT + om_bytes_of(tensors[i].dtype, tensors[i].offset);
    uint64_t size = round_up(lead + om_tensor_bytes(&tensors[i]) + ALIGNMENT + OM_GUARD, OM_PAGE);
    stage->job.regions.tensors[i] = (om_span){at, size};
    divide_region(&stage->job.regions, i, &tensors[i]);
    stage->job.data_at[i] = at + lead;
    at += size + OM_PAGE;
  }
  uint64_t size = OM_GUARD + round_up(workspace + ALIGNMENT, OM_PAGE) + OM_GUARD;
  stage->job.regions.workspace = (om_span){at, size};
  describe_tensors(stage);
  om_arena_trim(arena, at + size);
  om_arena_trim(master, at);
  return om_arena_reserve(arena, om_tray_at(&stage->job.regions) + OM_TRAY, error) &&
         om_arena_reserve(master, 2 * at, error);
}

/* An input that no run changes is drawn where the backends read it. */
static char *home_of_input(const om_stage *stage, int index) {
  return (stage->tensors[index].access == OM_READ ? stage->arena : stage->master)->base;
}

om_view om_stage_input(const om_stage *stage, int index) {
  return om_view_of(&stage->tensors[index],
                    home_of_input(stage, index) + stage->job.data_at[index]);
}

om_view om_stage_output(const om_stage *stage, int index) {
  return om_view_of(&stage->tensors[index], stage->arena->base + stage->job.data_at[index]);
}

/* Sets the tensor's guard zones and gaps, and perhaps its elements too. */
static void set_guards(const om_stage *stage, int index, char *base) {
  uint64_t lead = stage->job.data_at[index] - stage->job.regions.tensors[index].at;
  uint64_t end = lead + stage->job.solid[index];
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    memset(base + piece.at, om_stage_guard(stage, index), lead);
    memset(base + piece.at + end, om_stage_guard(stage, index), piece.size - end);
  }
}

void om_stage_touch(om_stage *stage) {
  stage->job.editions.inputs = ++stage->arena->edition;
}

void om_stage_begin(om_stage *stage, int round) {
  /* Everything moves between rounds, so that a plan which keeps a pointer goes wrong. */
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    stage->job.data_at[i] += (int64_t)(round % 2 - stage->round % 2) * ALIGNMENT;
  stage->round = round;
  stage->job.guard = poison(round + 1);
  om_stage_touch(stage);
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access & OM_READ)
      set_guards(stage, i, home_of_input(stage, i));
}

void om_stage_rewind(om_stage *stage, om_job *job) {
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access == (OM_READ | OM_WRITE)) {
      om_stage_copy(stage, i, stage->arena->base, stage->master->base);
      job->editions.outputs = ++stage->arena->edition;
    }
}

om_job om_stage_arm(om_stage *stage, const om_plan *plan, uint64_t workspace, bool repeat) {
  om_job job = stage->job;
  job.poisons = job.examined = true;
  job.poison = poison(stage->round + (repeat ? 2 : 0));
  job.editions.outputs = ++stage->arena->edition;
  uint64_t end = job.regions.workspace.at + job.regions.workspace.size - OM_GUARD -
                 stage->round % 2 * ALIGNMENT;
  job.workspace = (om_span){end - round_up(workspace, ALIGNMENT), workspace};

  om_stage_rewind(stage, &job);
  for (int i = 0; i < (int)job.regions.count; i++) {
    if (stage->tensors[i].access != OM_WRITE)
      continue;
    om_view view = om_stage_output(stage, i);
    set_guards(stage, i, stage->arena->base);
    if (!plan->proxy->on_device || !job.may_stay) /* or else the device fills them */
      om_view_set_bytes(&view, job.poison);
  }
  /* The workspace between them is poisoned when the job is run, if it is to be. */
  om_span guards[] = {om_front_guard(&job), om_back_guard(&job)};
  for (int i = 0; i < 2; i++)
    memset(stage->arena->base + guards[i].at, job.poison, guards[i].size);
  return job;
}

static void copy_fixed_inputs(om_stage *stage, const om_arena *to, const om_arena *from) {
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access == OM_READ)
      om_stage_copy(stage, i, to->base, from->base);
  om_stage_touch(stage);
}

bool om_stage_run_on_zeros(om_stage *stage, om_plan *plan, uint64_t workspace,
                           om_outcome *outcome) {
  copy_fixed_inputs(stage, stage->master, stage->arena);
  om_job job = om_stage_arm(stage, plan, workspace, false);
  job.examined = false;
  for (int i = 0; i < (int)job.regions.count; i++) {
    om_view view = om_stage_output(stage, i);
    if (stage->tensors[i].access & OM_READ && (om_is_float(view.dtype) || om_is_small(view.dtype)))
      om_view_set_bytes(&view, 0);
  }
  bool ok = om_plan_run(plan, &job, &(double){0}, outcome);
  copy_fixed_inputs(stage, stage->arena, stage->master);
  return ok;
}

double om_stage_poison(const om_stage *stage, const om_job *job, int index) {
  double bytes;
  memset(&bytes, job->poison, sizeof bytes);
  return stage->tensors[index].access == OM_WRITE ? om_load(stage->tensors[index].dtype, &bytes, 0)
                                                  : DBL_MAX;
}
