#include "core/proxy/inspection.h"

#include <inttypes.h>

#include "core/base/bytes.h"
#include "core/base/parallel.h"
#include "core/proxy/layout.h"

/* The size if there is none. */
static size_t first_other_than(const char *bytes, uint8_t byte, size_t size) {
  return !size || (uint8_t)bytes[0] != byte ? 0
                                            : 1 + om_first_difference(bytes, bytes + 1, size - 1);
}

/* The name of the element that holds a byte of the tensor's span, or NULL in a gap. */
static char *element_at(const om_tensor *tensor, size_t byte) {
  int64_t coordinates[OM_MAX_RANK], offset = (int64_t)((double)byte / element_size(tensor));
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
  uint8_t guard = om_stage_guard(stage, index);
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
static uint64_t first_damage(const om_stage *stage, const om_plan *plan, int index) {
  om_span region = stage->job.regions.tensors[index];
  if (stage->tensors[index].access == OM_READ)
    return plan->changed_at - region.at < region.size ? plan->changed_at : 0;
  for (uint64_t p = 0; p < stage->job.regions.pieces[index].count; p++) {
    om_span piece = om_piece(&stage->job.regions, index, p);
    size_t at = first_stray_write(stage, index, piece);
    if (at < piece.size)
      return piece.at + at;
  }
  return 0;
}

static char *inspect_tensor(const om_stage *stage, const om_plan *plan, int index) {
  const om_tensor *tensor = &stage->tensors[index];
  om_span data = {stage->job.data_at[index], om_tensor_bytes(tensor)};
  uint64_t at = first_damage(stage, plan, index);
  if (!at)
    return NULL;
  if (at < data.at || at >= data.at + data.size)
    return describe_overrun(tensor->name, data, at);
  g_autofree char *element = element_at(tensor, at - data.at);
  if (element)
    return g_strdup_printf("it changed an input, at %s", element);
  return g_strdup_printf("it wrote in a gap between the elements of %s, at offset %" PRIu64,
                         tensor->name, (uint64_t)((double)(at - data.at) / element_size(tensor)));
}

char *om_stage_inspect(const om_stage *stage, const om_plan *plan, const om_job *job) {
  om_span guards[] = {om_back_guard(job), om_front_guard(job)};
  for (int i = 0; i < 2; i++) {
    size_t at = first_other_than(stage->arena->base + guards[i].at, job->poison, guards[i].size);
    if (at < guards[i].size)
      return describe_overrun("its workspace", job->workspace, guards[i].at + at);
  }
  for (int i = 0; i < (int)job->regions.count; i++) {
    char *damage = stage->tensors[i].access ? inspect_tensor(stage, plan, i) : NULL;
    if (damage)
      return damage;
  }
  return NULL;
}

typedef struct {
  const char *bytes;
  uint32_t sum;
} digesting;

OM_VECTORIZED static void digest_range(int64_t first, int64_t end, void *data) {
  digesting *d = data;
  uint32_t sum = 0, place = (uint32_t)first;
  for (int64_t i = first; i < end; i++) {
    uint32_t word;
    memcpy(&word, d->bytes + i * sizeof word, sizeof word);
    sum += om_digest_word(word, place++);
  }
  __atomic_fetch_add(&d->sum, sum, __ATOMIC_RELAXED);
}

static bool digest_piece(const om_stage *stage, om_plan *plan, om_span piece, uint32_t *digest,
                         om_outcome *outcome) {
  enum { WORDS_WORTH_A_THREAD = 1 << 17 };
  digesting d = {stage->arena->base + piece.at};
  om_placed_errand errand = {om_errand_on_words(OM_DIGEST, piece.size), piece.at};
  if (!plan->outputs_stay)
    om_parallel((int64_t)(piece.size / sizeof d.sum), WORDS_WORTH_A_THREAD, digest_range, &d);
  else if (om_plan_examine(plan, &stage->job, &errand, outcome))
    memcpy(&d.sum, stage->arena->base + om_tray_at(&stage->job.regions), sizeof d.sum);
  else
    return false;
  *digest = om_digest_word(d.sum, *digest);
  return true;
}

bool om_stage_digest(const om_stage *stage, om_plan *plan, uint32_t *digest, om_outcome *outcome) {
  const om_regions *regions = &stage->job.regions;
  *digest = 0;
  for (uint64_t i = 0; i < regions->count; i++)
    for (uint64_t p = 0; regions->access[i] & OM_WRITE && p < regions->pieces[i].count; p++)
      if (!digest_piece(stage, plan, om_piece(regions, i, p), digest, outcome))
        return false;
  return true;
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

/* An output that is an input too has its place in the master taken, and goes to a second half. */
static char *kept_outputs(const om_stage *stage, int index) {
  return stage->master->base +
         (stage->tensors[index].access & OM_READ ? stage->job.regions.workspace.at : 0);
}

void om_stage_keep_outputs(const om_stage *stage) {
  for (int i = 0; i < (int)stage->job.regions.count; i++)
    if (stage->tensors[i].access & OM_WRITE)
      om_stage_copy(stage, i, kept_outputs(stage, i), stage->arena->base);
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
    int64_t offset = (int64_t)((double)(at - data_at) / element_size(tensor));
    g_autofree char *element = element_at(tensor, at - data_at);
    g_autofree char *before =
        om_format_element(tensor->dtype, om_load(tensor->dtype, first, offset));
    g_autofree char *after =
        om_format_element(tensor->dtype, om_load(tensor->dtype, second, offset));
    return g_strdup_printf("%s was %s and then %s", element, before, after);
  }
  return NULL;
}
