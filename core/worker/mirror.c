#include "core/worker/mirror.h"

#include <stdlib.h>

static void give_back(const om_backend *backend, om_block *block) {
  if (block->bytes)
    backend->device->free(backend->state, block->bytes);
  *block = (om_block){NULL};
}

static bool suits(const om_block *block, size_t size) {
  enum { MOST_TO_SPARE = 1 << 30 };
  return block->bytes && size <= block->size && block->size - size < MOST_TO_SPARE;
}

static om_status grow(const om_backend *backend, om_block *block, size_t size, om_message *why) {
  if (suits(block, size))
    return OM_OK;
  give_back(backend, block);
  void *bytes = NULL;
  om_status status = backend->device->allocate(backend->state, size, &bytes, why);
  if (status != OM_OK)
    return status;
  if (!bytes) {
    om_say(why, OM_FAILED, "the device allocated %zu bytes at NULL", size);
    return OM_FAILED;
  }
  *block = (om_block){bytes, size};
  return OM_OK;
}

static bool examines(om_mirror *mirror, const om_job *job) {
  return job->may_stay && om_examiner_ready(&mirror->examiner);
}

/* For so few bytes a transfer's cost is its wait, most of all on a device that processes share. */
static bool moves_at_once(uint64_t bytes) {
  return bytes <= 256 << 10;
}

static om_status upload(const om_mirror *mirror, const om_job *job, uint64_t i, const char *arena,
                        om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  om_status status = OM_OK;
  for (uint64_t p = 0; status == OM_OK && p < job->regions.pieces[i].count; p++) {
    om_span span = om_piece(&job->regions, i, p);
    status = b->device->upload(b->state, mirror->tensors.bytes + span.at, arena + span.at,
                               span.size, why);
  }
  return status;
}

static om_status read_back(const om_mirror *mirror, om_span span, char *to, om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  if (!mirror->snapshot)
    return b->device->download(b->state, to, mirror->tensors.bytes + span.at, span.size, why);
  memcpy(to, mirror->snapshot + span.at, span.size);
  return OM_OK;
}

static om_status download(const om_mirror *mirror, om_span span, char *arena, om_message *why) {
  return read_back(mirror, span, arena + span.at, why);
}

static om_status put_input(om_mirror *mirror, const om_job *job, uint64_t i, const char *arena,
                           om_message *why) {
  om_span region = job->regions.tensors[i];
  om_status status = upload(mirror, job, i, arena, why);
  if (status != OM_OK || !examines(mirror, job))
    return status;
  return om_examiner_digest(&mirror->examiner, mirror->tensors.bytes + region.at, region.size,
                            &mirror->digests[i], why);
}

static om_status poison_output(const om_mirror *mirror, const om_job *job, uint64_t i,
                               om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  om_span region = job->regions.tensors[i];
  char *base = mirror->tensors.bytes;
  om_status status = b->device->fill(b->state, base + region.at, job->guard, region.size, why);
  return status != OM_OK
             ? status
             : b->device->fill(b->state, base + job->data_at[i], job->poison, job->solid[i], why);
}

/* Puts back a tensor that a run updates. Its original, if there is room for one, is at `kept`. */
static om_status rewind_tensor(om_mirror *mirror, const om_job *job, uint64_t i, const char *arena,
                               char *kept, bool is_new, om_message *why) {
  om_span region = job->regions.tensors[i];
  char *place = mirror->tensors.bytes + region.at;
  if (kept && !is_new)
    return om_examiner_copy(&mirror->examiner, place, kept, region.size, why);
  om_status status = upload(mirror, job, i, arena, why);
  return status == OM_OK && kept
             ? om_examiner_copy(&mirror->examiner, kept, place, region.size, why)
             : status;
}

static om_status make_room(om_mirror *mirror, const om_job *job, om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  if (!suits(&mirror->tensors, job->regions.workspace.at)) {
    give_back(b, &mirror->workspace); /* the last case's may be in the way */
    give_back(b, &mirror->originals);
    mirror->held = (om_editions){0};
  }
  om_status status = grow(b, &mirror->tensors, job->regions.workspace.at, why);
  if (status != OM_OK)
    return status;
  status = grow(b, &mirror->workspace, om_guarded_workspace(job).size, why);
  if (status != OM_UNSUPPORTED || !mirror->originals.bytes)
    return status;
  give_back(b, &mirror->originals);
  return grow(b, &mirror->workspace, om_guarded_workspace(job).size, why);
}

/* They are a saving, and nothing depends on there being room for them. */
static void make_room_for_originals(om_mirror *mirror, const om_job *job) {
  enum { LARGEST = 1 << 30 }; /* the backend may need the rest */
  size_t size = 0;
  for (uint64_t i = 0; i < job->regions.count; i++)
    size += job->regions.access[i] == (OM_READ | OM_WRITE) ? job->regions.tensors[i].size : 0;
  if (size && size <= LARGEST && examines(mirror, job))
    grow(mirror->examiner.backend, &mirror->originals, size, &(om_message){""});
  else
    give_back(mirror->examiner.backend, &mirror->originals);
}

static om_status put_tensors(om_mirror *mirror, const om_job *job, const char *arena,
                             bool new_inputs, om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  if (new_inputs)
    make_room_for_originals(mirror, job);
  if (moves_at_once(job->regions.workspace.at))
    return b->device->upload(b->state, mirror->tensors.bytes, arena, job->regions.workspace.at,
                             why);
  char *kept = mirror->originals.bytes;
  om_status status = OM_OK;
  for (uint64_t i = 0; status == OM_OK && i < job->regions.count; i++)
    if (job->regions.access[i] == OM_READ && new_inputs) {
      status = put_input(mirror, job, i, arena, why);
    } else if (job->regions.access[i] == OM_WRITE) {
      status =
          job->may_stay ? poison_output(mirror, job, i, why) : upload(mirror, job, i, arena, why);
    } else if (job->regions.access[i] & OM_WRITE) {
      status = rewind_tensor(mirror, job, i, arena, kept, new_inputs, why);
      kept = kept ? kept + job->regions.tensors[i].size : NULL;
    }
  return status;
}

om_status om_mirror_enter(om_mirror *mirror, const om_job *job, const char *arena,
                          om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  om_status status = make_room(mirror, job, why);
  if (status == OM_OK && job->poisons)
    status = b->device->fill(b->state, mirror->workspace.bytes, job->poison,
                             om_guarded_workspace(job).size, why);
  bool new_inputs =
      job->editions.inputs != mirror->held.inputs || (job->examined && !mirror->intact);
  bool new_outputs = new_inputs || job->editions.outputs > mirror->held.outputs;
  if (status == OM_OK && new_outputs)
    status = put_tensors(mirror, job, arena, new_inputs, why);
  if (status != OM_OK || new_outputs)
    mirror->held = status == OM_OK ? job->editions : (om_editions){0};
  mirror->intact = false; /* until it is examined */
  return status;
}

/* Downloads an input a block at a time, and gives where it first differs from the arena, or 0. */
static om_status find_change(const om_mirror *mirror, om_span span, const char *arena,
                             uint64_t *changed_at, om_message *why) {
  enum { BLOCK = 4 << 20 };
  char *block = malloc(span.size < BLOCK ? span.size : BLOCK);
  if (!block)
    return om_say(why, OM_FATAL, "out of memory");
  om_status status = OM_OK;
  for (uint64_t at = span.at, end = at + span.size; status == OM_OK && !*changed_at && at < end;
       at += BLOCK) {
    size_t size = end - at < BLOCK ? end - at : BLOCK;
    status = read_back(mirror, (om_span){at, size}, block, why);
    if (status == OM_OK && memcmp(block, arena + at, size) != 0)
      for (*changed_at = at; block[*changed_at - at] == arena[*changed_at];)
        ++*changed_at;
  }
  free(block);
  return status;
}

static om_status check_input(om_mirror *mirror, const om_job *job, uint64_t i, const char *arena,
                             uint64_t *changed_at, om_message *why) {
  om_span region = job->regions.tensors[i];
  om_status status = OM_OK;
  if (examines(mirror, job)) {
    uint32_t digest;
    status = om_examiner_digest(&mirror->examiner, mirror->tensors.bytes + region.at, region.size,
                                &digest, why);
    if (digest == mirror->digests[i])
      return status;
  }
  for (uint64_t p = 0; status == OM_OK && p < job->regions.pieces[i].count; p++)
    status = find_change(mirror, om_piece(&job->regions, i, p), arena, changed_at, why);
  return status;
}

static om_status fetch_guards(const om_mirror *mirror, const om_job *job, uint64_t i, char *arena,
                              om_message *why) {
  om_span region = job->regions.tensors[i];
  uint64_t end = job->data_at[i] + job->solid[i];
  om_status status =
      download(mirror, (om_span){region.at, job->data_at[i] - region.at}, arena, why);
  return status != OM_OK
             ? status
             : download(mirror, (om_span){end, region.at + region.size - end}, arena, why);
}

static om_status fetch_workspace_guards(const om_mirror *mirror, const om_job *job, char *arena,
                                        om_message *why) {
  const om_backend *b = mirror->examiner.backend;
  om_span whole = om_guarded_workspace(job), back = om_back_guard(job);
  om_status status = b->device->download(b->state, arena + whole.at, mirror->workspace.bytes,
                                         moves_at_once(whole.size) ? whole.size : OM_GUARD, why);
  return status != OM_OK || moves_at_once(whole.size)
             ? status
             : b->device->download(b->state, arena + back.at,
                                   mirror->workspace.bytes + (back.at - whole.at), back.size, why);
}

static om_status take_snapshot(om_mirror *mirror, uint64_t size, om_message *why) {
  char *bytes = malloc(size);
  om_status status = bytes ? read_back(mirror, (om_span){0, size}, bytes, why)
                           : om_say(why, OM_FATAL, "out of memory");
  mirror->snapshot = bytes;
  return status;
}

om_status om_mirror_leave(om_mirror *mirror, const om_job *job, char *arena, om_reply *reply,
                          om_message *why) {
  om_status status = fetch_workspace_guards(mirror, job, arena, why);
  if (status == OM_OK && moves_at_once(job->regions.workspace.at))
    status = take_snapshot(mirror, job->regions.workspace.at, why);
  reply->outputs_stay = examines(mirror, job);
  for (uint64_t i = 0; status == OM_OK && i < job->regions.count; i++)
    if (job->regions.access[i] == OM_READ)
      status = check_input(mirror, job, i, arena, &reply->changed_at, why);
    else if (job->regions.access[i] && reply->outputs_stay)
      status = fetch_guards(mirror, job, i, arena, why);
  mirror->intact = status == OM_OK && !reply->changed_at;
  if (status == OM_OK && !reply->outputs_stay)
    status = om_mirror_fetch(mirror, job, arena, why);
  free(mirror->snapshot);
  mirror->snapshot = NULL;
  return status;
}

om_status om_mirror_fetch(om_mirror *mirror, const om_job *job, char *arena, om_message *why) {
  om_status status = OM_OK;
  for (uint64_t i = 0; i < job->regions.count; i++)
    for (uint64_t p = 0;
         status == OM_OK && job->regions.access[i] & OM_WRITE && p < job->regions.pieces[i].count;
         p++)
      status = download(mirror, om_piece(&job->regions, i, p), arena, why);
  return status;
}

void om_mirror_free(om_mirror *mirror) {
  const om_backend *b = mirror->examiner.backend;
  give_back(b, &mirror->tensors);
  give_back(b, &mirror->workspace);
  give_back(b, &mirror->originals);
  om_examiner_free(&mirror->examiner);
}
