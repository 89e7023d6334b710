#include "core/proxy/stage.h"

#include <float.h>
#include <inttypes.h>

#include "core/base/bytes.h"

enum { ALIGNMENT = 256 };

/* In every floating-point type these read as NaN, which a sum spreads; as a small number, which
 * shows an addition; and as a huge one, which a maximum cannot swallow. */
static uint8_t poison(int round) {
  static const uint8_t bytes[] = {0xff, 0x3c, 0x7b};
  return bytes[round % 3];
}

/* Outputs have another byte than inputs, so that copying one element too many shows. */
static uint8_t guard_byte(const om_stage *stage, int index) {
  return poison(stage->round + (stage->tensors[index].access & OM_WRITE ? 1 : 0));
}

static uint64_t round_up(uint64_t size, uint64_t step) {
  return (size + step - 1) / step * step;
}

static size_t element_size(const om_tensor *tensor) {
  return MAX(om_format_of(tensor->dtype)->size, 1);
}

static bool has_gaps(const om_tensor *tensor) {
  return om_tensor_span(tensor) > (double)om_element_count(tensor);
}

/* The axis along which the tensor lies in pieces, or -1. */
static int far_axis(const om_tensor *tensor) {
  enum { FAR_GAP = 1 << 20, FAR_SPAN = 64 << 20 }; /* bytes */
  int axis = 0;
  for (int i = 0; i < tensor->rank; i++)
    axis = tensor->dims[i] > 1 &&
                   (tensor->dims[axis] == 1 || tensor->strides[i] > tensor->strides[axis])
               ? i
               : axis;
  om_tensor slice = *tensor;
  slice.dims[axis] = 1;
  double gap = (double)tensor->strides[axis] - om_tensor_span(&slice),
         size = (double)element_size(tensor);
  return tensor->dims[axis] > 1 && gap * size >= FAR_GAP && om_tensor_span(tensor) * size > FAR_SPAN
             ? axis
             : -1;
}

/* The elements of each of its pieces. */
static om_tensor slice_of(const om_tensor *tensor) {
  om_tensor slice = *tensor;
  if (far_axis(tensor) >= 0)
    slice.dims[far_axis(tensor)] = 1;
  return slice;
}

double om_stage_footprint(const om_tensor *tensors, int count) {
  double bytes = 0;
  for (const om_tensor *tensor = tensors; tensor < tensors + count; tensor++) {
    /* The arena; the master copy or the copy kept for the repeat, or both; one to search for gaps.
     */
    int copies = 2 + (tensor->access == (OM_READ | OM_WRITE)) +
                 (tensor->access & OM_WRITE && has_gaps(tensor));
    om_tensor slice = slice_of(tensor);
    double pieces = far_axis(tensor) < 0 ? 1 : (double)tensor->dims[far_axis(tensor)];
    bytes += copies * pieces *
             ((om_tensor_span(&slice) + (double)tensor->offset) * (double)element_size(tensor) +
              4 * OM_GUARD);
  }
  return bytes;
}

static void divide_region(om_regions *regions, int index, const om_tensor *tensor) {
  int axis = far_axis(tensor);
  uint64_t count = axis < 0 ? 1 : tensor->dims[axis],
           step = axis < 0 ? 0 : tensor->strides[axis] * element_size(tensor);
  regions->pieces[index].count = count;
  regions->pieces[index].step = step;
  regions->pieces[index].size = regions->tensors[index].size - (count - 1) * step;
}

/* Between two places with the arena's layout. */
static void copy_pieces(const om_stage *stage, int index, char *to, const char *from) {
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    om_copy_bytes(to + piece.at, from + piece.at, piece.size);
  }
}

/* Where in the arena they first differ, or 0. */
static uint64_t compare_pieces(const om_stage *stage, int index, const char *a, const char *b) {
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    size_t at = om_first_difference(a + piece.at, b + piece.at, piece.size);
    if (at < piece.size)
      return piece.at + at;
  }
  return 0;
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
        OM_GUARD + (2 * i + 1) * ALIGNMENT + tensors[i].offset * element_size(&tensors[i]);
    uint64_t size = round_up(lead + om_tensor_bytes(&tensors[i]) + ALIGNMENT + OM_GUARD, OM_PAGE);
    stage->job.regions.tensors[i] = (om_span){at, size};
    divide_region(&stage->job.regions, i, &tensors[i]);
    stage->job.data_at[i] = at + lead;
    at += size + OM_PAGE;
  }
  uint64_t size = OM_GUARD + round_up(workspace + ALIGNMENT, OM_PAGE) + OM_GUARD;
  stage->job.regions.workspace = (om_span){at, size};
  om_arena_trim(arena, at + size);
  om_arena_trim(master, at);
  return om_arena_reserve(arena, at + size + OM_PAGE, error) &&
         om_arena_reserve(master, 2 * at, error);
}

om_view om_stage_input(const om_stage *stage, int index) {
  return om_view_of(&stage->tensors[index], stage->master->base + stage->job.data_at[index]);
}

om_view om_stage_output(const om_stage *stage, int index) {
  return om_view_of(&stage->tensors[index], stage->arena->base + stage->job.data_at[index]);
}

/* Sets the tensor's guard zones and gaps, and perhaps its elements too. */
static void set_guards(const om_stage *stage, int index, char *base) {
  const om_tensor *tensor = &stage->tensors[index];
  uint64_t lead = stage->job.data_at[index] - stage->job.regions.tensors[index].at;
  uint64_t end =
      lead + (!has_gaps(tensor) && !om_tensor_overlaps(tensor) ? om_tensor_bytes(tensor) : 0);
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    memset(base + piece.at, guard_byte(stage, index), lead);
    memset(base + piece.at + end, guard_byte(stage, index), piece.size - end);
  }
}

void om_stage_begin(om_stage *stage, int round) {
  /* Everything moves between rounds, so that a plan which keeps a pointer goes wrong. */
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    stage->job.data_at[i] += (int64_t)(round % 2 - stage->round % 2) * ALIGNMENT;
  stage->round = round;
  stage->inputs_in_place = false;
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access & OM_READ)
      set_guards(stage, i, stage->master->base);
}

void om_stage_touch(om_stage *stage) {
  stage->inputs_in_place = false;
}

om_job om_stage_arm(om_stage *stage, uint64_t workspace, bool repeat) {
  om_job job = stage->job;
  job.fresh = job.poisons = job.examined = true;
  job.poison = poison(stage->round + (repeat ? 2 : 0));
  uint64_t end = job.regions.workspace.at + job.regions.workspace.size - OM_GUARD -
                 stage->round % 2 * ALIGNMENT;
  job.workspace = (om_span){end - round_up(workspace, ALIGNMENT), workspace};

  char *base = stage->arena->base;
  for (int i = 0; i < (int)job.regions.count; i++) {
    if (stage->tensors[i].access == OM_WRITE) {
      om_view view = om_stage_output(stage, i);
      set_guards(stage, i, base);
      om_view_set_bytes(&view, job.poison);
    } else if (stage->tensors[i].access & OM_WRITE || !stage->inputs_in_place) {
      copy_pieces(stage, i, base, stage->master->base);
    }
  }
  /* The workspace between them is poisoned when the job is run, if it is to be. */
  om_span guards[] = {om_front_guard(&job), om_back_guard(&job)};
  for (int i = 0; i < 2; i++)
    memset(base + guards[i].at, job.poison, guards[i].size);
  stage->inputs_in_place = false; /* until an inspection finds them unchanged */
  return job;
}

void om_stage_zero_inputs(om_stage *stage) {
  for (int i = 0; i < (int)stage->job.regions.count; i++) {
    om_view view = om_stage_output(stage, i);
    if (stage->tensors[i].access & OM_READ && om_is_float(view.dtype))
      om_view_set_bytes(&view, 0);
  }
  stage->inputs_in_place = false;
}

void om_stage_rewind(om_stage *stage) {
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access == (OM_READ | OM_WRITE))
      copy_pieces(stage, i, stage->arena->base, stage->master->base);
}

/* The size if there is none. */
static size_t first_other_than(const char *bytes, uint8_t byte, size_t size) {
  return !size || (uint8_t)bytes[0] != byte ? 0
                                            : 1 + om_first_difference(bytes, bytes + 1, size - 1);
}

/* The name of the element that holds a byte of the tensor's span, or NULL in a gap. */
static char *element_at(const om_tensor *tensor, size_t byte) {
  int64_t coordinates[OM_MAX_RANK], offset = (int64_t)(byte / element_size(tensor));
  for (int64_t i = 0, count = om_element_count(tensor); i < count; i++)
    if (om_element_offset(tensor, i) == offset) {
      om_element_coordinates(tensor, i, coordinates);
      return om_element_name(tensor, coordinates);
    }
  return NULL;
}

static char *describe_overrun(const char *name, om_span data, uint64_t at) {
  if (at < data.at)
    return g_strdup_printf("it wrote before the start of %s, from %" PRIu64 " bytes before it",
                           name, data.at - at);
  return g_strdup_printf("it wrote past the end of %s, at byte %" PRIu64 " of a buffer of %" PRIu64,
                         name, at - data.at, data.size);
}

/* Where in a piece of an output its guard zones or gaps have first changed; its size if nowhere. */
static size_t first_stray_write(const om_stage *stage, int index, om_span piece) {
  om_tensor slice = slice_of(&stage->tensors[index]);
  const char *bytes = stage->arena->base + piece.at;
  size_t lead = stage->job.data_at[index] - stage->job.regions.tensors[index].at,
         end = lead + om_tensor_bytes(&slice);
  uint8_t guard = guard_byte(stage, index);
  if (has_gaps(&slice)) {
    g_autofree char *blanked = g_memdup2(bytes, piece.size);
    om_view elements = om_view_of(&slice, blanked + lead);
    om_view_set_bytes(&elements, guard);
    return first_other_than(blanked, guard, piece.size);
  }
  size_t at = first_other_than(bytes, guard, lead);
  return at < lead ? at : end + first_other_than(bytes + end, guard, piece.size - end);
}

/* Where in the arena the tensor's region first differs from what it must hold; 0 if nowhere. */
static uint64_t first_damage(const om_stage *stage, int index) {
  if (stage->tensors[index].access == OM_READ)
    return compare_pieces(stage, index, stage->arena->base, stage->master->base);
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    size_t at = first_stray_write(stage, index, piece);
    if (at < piece.size)
      return piece.at + at;
  }
  return 0;
}

static char *inspect_tensor(const om_stage *stage, int index) {
  const om_tensor *tensor = &stage->tensors[index];
  om_span data = {stage->job.data_at[index], om_tensor_bytes(tensor)};
  uint64_t at = first_damage(stage, index);
  if (!at)
    return NULL;
  if (at < data.at || at >= data.at + data.size)
    return describe_overrun(tensor->name, data, at);
  g_autofree char *element = element_at(tensor, at - data.at);
  if (element)
    return g_strdup_printf("it changed an input, at %s", element);
  return g_strdup_printf("it wrote in a gap between the elements of %s, at offset %" PRIu64,
                         tensor->name, (at - data.at) / element_size(tensor));
}

char *om_stage_inspect(om_stage *stage, const om_job *job) {
  om_span guards[] = {om_back_guard(job), om_front_guard(job)};
  for (int i = 0; i < 2; i++) {
    size_t at = first_other_than(stage->arena->base + guards[i].at, job->poison, guards[i].size);
    if (at < guards[i].size)
      return describe_overrun("its workspace", job->workspace, guards[i].at + at);
  }
  for (int i = 0; i < (int)job->regions.count; i++) {
    char *damage = stage->tensors[i].access ? inspect_tensor(stage, i) : NULL;
    if (damage)
      return damage;
  }
  stage->inputs_in_place = true;
  return NULL;
}

double om_stage_poison(const om_stage *stage, const om_job *job, int index) {
  double bytes;
  memset(&bytes, job->poison, sizeof bytes);
  return stage->tensors[index].access == OM_WRITE ? om_load(stage->tensors[index].dtype, &bytes, 0)
                                                  : DBL_MAX;
}

/* An output that is an input too has its place in the master taken, and goes to a second half. */
static char *kept_outputs(const om_stage *stage, int index) {
  return stage->master->base +
         (stage->tensors[index].access & OM_READ ? stage->job.regions.workspace.at : 0);
}

void om_stage_keep_outputs(const om_stage *stage) {
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access & OM_WRITE)
      copy_pieces(stage, i, kept_outputs(stage, i), stage->arena->base);
}

char *om_stage_compare_outputs(const om_stage *stage) {
  for (int i = 0; i < (int)stage->job.regions.count; i++) {
    const om_tensor *tensor = &stage->tensors[i];
    uint64_t data_at = stage->job.data_at[i];
    uint64_t at = tensor->access & OM_WRITE
                      ? compare_pieces(stage, i, kept_outputs(stage, i), stage->arena->base)
                      : 0;
    if (!at)
      continue;
    const char *first = kept_outputs(stage, i) + data_at, *second = stage->arena->base + data_at;
    int64_t offset = (int64_t)((at - data_at) / element_size(tensor));
    g_autofree char *element = element_at(tensor, at - data_at);
    g_autofree char *before =
        om_format_element(tensor->dtype, om_load(tensor->dtype, first, offset));
    g_autofree char *after =
        om_format_element(tensor->dtype, om_load(tensor->dtype, second, offset));
    return g_strdup_printf("%s was %s and then %s", element, before, after);
  }
  return NULL;
}
