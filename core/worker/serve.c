#include "core/worker/serve.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <link.h>
#include <math.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#include "core/worker/loading.h"
#include "core/worker/memory.h"

typedef struct {
  char *request; /* the problem, then the algorithm's name; NULL if the slot is free */
  void *handle;
  om_packing packing; /* of size 0 unless it packs */
  /* A second plan does the packing, as in a program with threads. What that keeps to itself is then
   * missed here too. */
  void *packer;
} plan;

struct om_worker {
  om_listing listing; /* first, so that `add` finds the rest */
  int socket;
  om_plugin plugin;
  om_message flaw; /* if it is not empty, it answers every request */
  const om_interpreter *interpreter;
  om_backend backend;
  om_memory memory;
  char *options; /* non-NULL once the backend is open */
  plan *plans;
  uint32_t plan_count;

  om_request request;
  char *payload; /* a verb that keeps it sets this to NULL */
  om_reply reply;
  om_message message;
  FILE *strings;
};
typedef om_worker worker;

static void *or_die(void *allocated) {
  if (!allocated)
    abort();
  return allocated;
}

static double now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void put(worker *w, const char *text) {
  fprintf(w->strings, "%s%c", text ? text : "", 0);
}

static void put_number(worker *w, uint64_t number) {
  fprintf(w->strings, "%" PRIu64 "%c", number, 0);
}

static om_status describe(worker *w) {
  const om_plugin *plugin = &w->plugin;
  put(w, plugin->name);
  put(w, plugin->summary);
  put_number(w, plugin->flags);
  return OM_OK;
}

static bool is_complete(const om_device *d) {
  return d->size >= offsetof(om_device, stop_timer) + sizeof d->stop_timer && d->allocate &&
         d->free && d->upload && d->download && d->fill && d->synchronize && d->evict &&
         d->start_timer && d->stop_timer;
}

static om_status open_backend(worker *w) {
  om_option *options = or_die(calloc(w->request.size + 1, sizeof *options));
  size_t count = 0;
  for (char *at = w->payload; at < w->payload + w->request.size; count++) {
    options[count] = (om_option){at, at + strlen(at) + 1};
    at += strlen(at) + strlen(options[count].value) + 2;
  }
  om_status status = om_plugin_open(&w->plugin, options, count, &w->backend, &w->message);
  free(options);
  if (status != OM_OK)
    return status;

  w->options = w->payload;
  w->payload = NULL;
  if (w->backend.device && !is_complete(w->backend.device))
    return om_say(&w->message, OM_FAILED, "its om_device table lacks its size or a function");
  fprintf(w->strings, "%.*s%c", (int)sizeof w->backend.version, w->backend.version, 0);
  fprintf(w->strings, "%.*s%c", (int)sizeof w->backend.hardware, w->backend.hardware, 0);
  put_number(w, w->backend.device != NULL);
  put_number(w, w->backend.list_only != 0);
  put(w, w->interpreter ? w->interpreter->ops : NULL);
  return OM_OK;
}

static int put_library(struct dl_phdr_info *library, size_t size, void *w) {
  (void)size;
  if (strchr(library->dlpi_name, '/'))
    put(w, library->dlpi_name);
  return 0;
}

static om_status name_libraries(worker *w) {
  dl_iterate_phdr(put_library, w);
  for (const char *at = w->interpreter ? w->interpreter->sources : NULL; at && *at; at++)
    fputc(*at == '\n' ? 0 : *at, w->strings);
  return OM_OK;
}

static void add_algorithm(om_listing *listing, const om_algorithm *theirs) {
  worker *w = (worker *)listing;
  om_algorithm algorithm = om_algorithm_adopt(theirs);
  put(w, algorithm.name);
  put_number(w, algorithm.workspace);
  put_number(w, algorithm.flags);
  put(w, algorithm.declares);
  put_number(w, algorithm.packed);
}

static om_status list(worker *w) {
  return om_plugin_list(&w->plugin, w->backend.state, (const om_problem *)w->payload, &w->listing,
                        &w->message);
}

static const char *algorithm_in(const char *request) {
  return request + ((const om_problem *)request)->size;
}

static om_status make_handle(worker *w, const char *request, void **handle) {
  return w->plugin.prepare ? w->plugin.prepare(w->backend.state, (const om_problem *)request,
                                               algorithm_in(request), handle, &w->message)
                           : OM_OK;
}

static om_status prepare(worker *w) {
  void *handle = NULL;
  double start = now_ns();
  om_status status = make_handle(w, w->payload, &handle);
  w->reply.busy_ns = now_ns() - start;
  if (status != OM_OK)
    return status;

  uint32_t slot = 0;
  while (slot < w->plan_count && w->plans[slot].request)
    slot++;
  if (slot == w->plan_count)
    w->plans = or_die(realloc(w->plans, ++w->plan_count * sizeof *w->plans));
  w->plans[slot] = (plan){w->payload, handle};
  w->payload = NULL;
  put_number(w, slot);
  return OM_OK;
}

static void release_plan(worker *w, plan *p) {
  if (p->request && w->plugin.release)
    w->plugin.release(w->backend.state, p->handle);
  if (p->packing.size && w->plugin.release)
    w->plugin.release(w->backend.state, p->packer);
  om_packing_free(&p->packing);
  free(p->request);
  *p = (plan){NULL};
}

static om_status release(worker *w) {
  release_plan(w, &w->plans[w->request.plan]);
  return OM_OK;
}

/* Having offered an algorithm and prepared it, a backend can no longer decline. */
static om_status unless_declined(const worker *w, om_status status) {
  bool may_decline = w->interpreter && w->request.job.first;
  return status == OM_UNSUPPORTED && !may_decline ? OM_FAILED : status;
}

static om_status time_calls(worker *w, const om_call *call, int64_t calls) {
  const om_device *device = w->backend.device;
  /* A probe needs no time, and a device's timer can be slow around a kernel's first launch. */
  bool clocked = device && !w->request.job.poisons;
  om_status status = clocked ? device->start_timer(call->state, call->stream, &w->message) : OM_OK;
  if (status != OM_OK)
    return status;
  double start = now_ns();
  for (int64_t i = 0; i < calls && status == OM_OK; i++)
    status = w->plugin.run(call, &w->message);
  w->reply.timed_ns = now_ns() - start;
  if (status == OM_OK) /* only the timer and `deliver` leave notes */
    w->message.text[0] = '\0';
  if (device) {
    om_message second = {""};
    om_status stopped =
        clocked ? device->stop_timer(call->state, call->stream, &w->reply.timed_ns, &second)
                : OM_OK;
    if (stopped == OM_OK)
      stopped = device->synchronize(call->state, &second);
    if (status == OM_OK)
      w->message = second;
    status = stopped > status ? stopped : status;
  }
  w->reply.busy_ns += now_ns() - start;
  if (status == OM_OK && !(w->reply.timed_ns >= 0 && isfinite(w->reply.timed_ns)))
    return om_say(&w->message, OM_FAILED, "the device's timer gave %g ns", w->reply.timed_ns);
  return unless_declined(w, status);
}

static om_status time_cold_calls(worker *w, const om_call *call, const om_job *job) {
  om_status status = OM_OK;
  double total = 0;
  for (int64_t i = 0; i < job->calls && status == OM_OK; i++) {
    status = om_memory_evict(&w->memory, job, &w->plans[w->request.plan].packing, &w->message);
    if (status == OM_OK)
      status = time_calls(w, call, 1);
    total += w->reply.timed_ns;
  }
  w->reply.timed_ns = total;
  return status;
}

static om_status deliver_outputs(worker *w, const om_call *call) {
  om_status status = w->interpreter ? w->interpreter->deliver(call, &w->message) : OM_OK;
  if (status == OM_OK && w->interpreter && w->backend.device)
    status = w->backend.device->synchronize(call->state, &w->message);
  return status == OM_UNSUPPORTED ? OM_FAILED : status;
}

static om_status pack_into(worker *w, om_call call, om_packing *packing, double *nanoseconds) {
  uint8_t poison = w->request.job.poison;
  om_status status = om_packing_begin(packing, poison, &w->message);
  if (status != OM_OK)
    return status;
  call.packed = packing->bytes;
  double start = now_ns();
  status = unless_declined(w, om_plugin_pack(&w->plugin, &call, &w->message));
  if (status == OM_OK && w->backend.device)
    status = w->backend.device->synchronize(call.state, &w->message);
  *nanoseconds = now_ns() - start;
  if (status == OM_FAILED) {
    om_message cause = w->message;
    om_say(&w->message, status, "in pack, %.4000s", cause.text);
  }
  return status == OM_OK ? om_packing_seal(packing, poison, &w->message) : status;
}

/* Packs zeros elsewhere, as a program would its next layer. A backend that holds on to what it last
 * packed then gives a wrong answer. */
static om_status pack_decoy(worker *w, om_call call) {
  enum { ALIGNMENT = 256 };
  const om_job *job = &w->request.job;
  om_packing zeros = {&w->backend}, elsewhere = {&w->backend, job->packs};
  for (uint64_t i = 0; i < job->regions.count; i++) {
    if (!(call.problem->constant >> i & 1))
      continue;
    if (job->regions.pieces[i].count > 1) /* its span may be more than there is memory */
      return OM_OK;
    zeros.size =
        job->regions.tensors[i].size > zeros.size ? job->regions.tensors[i].size : zeros.size;
  }
  om_status status = om_packing_begin(&zeros, 0, &w->message);
  void *data[OM_JOB_TENSORS];
  for (uint64_t i = 0; status == OM_OK && i < job->regions.count; i++)
    data[i] = zeros.bytes + job->data_at[i] % ALIGNMENT;
  call.data = data;
  if (status == OM_OK)
    status = pack_into(w, call, &elsewhere, &(double){0});
  om_packing_free(&zeros);
  om_packing_free(&elsewhere);
  return status;
}

static om_status pack(worker *w, plan *p, om_call call) {
  const om_job *job = &w->request.job;
  om_status status = p->packing.size ? om_packing_examine(&p->packing, &w->message)
                                     : make_handle(w, p->request, &p->packer);
  if (status != OM_OK)
    return status;
  p->packing.backend = &w->backend;
  p->packing.size = job->packs;
  call.plan = p->packer;
  status = pack_into(w, call, &p->packing, &w->reply.busy_ns);
  if (status == OM_OK && job->first)
    status = pack_decoy(w, call);
  return status != OM_OK ? status
                         : om_backend_fill(&w->backend, call.workspace, job->poison,
                                           job->workspace.size, &w->message);
}

static om_status run(worker *w) {
  const om_job *job = &w->request.job;
  plan *p = &w->plans[w->request.plan];
  void *data[OM_JOB_TENSORS], *workspace;
  om_status status = om_memory_enter(&w->memory, job, data, &workspace, &w->message);
  if (status != OM_OK)
    return status;
  om_call call = {sizeof call,
                  w->backend.state,
                  (const om_problem *)p->request,
                  algorithm_in(p->request),
                  p->handle,
                  data,
                  workspace,
                  w->backend.stream};
  if (job->packs)
    status = pack(w, p, call);
  call.packed = p->packing.bytes;
  p->packing.unexamined = status == OM_OK && p->packing.size;
  if (status == OM_OK && job->warm_up)
    status = time_calls(w, &call, 1);
  if (status == OM_OK)
    status = job->cold ? time_cold_calls(w, &call, job) : time_calls(w, &call, job->calls);
  if (status == OM_OK)
    status = deliver_outputs(w, &call);
  if (status == OM_OK && job->examined)
    status = om_packing_examine(&p->packing, &w->message);
  return status == OM_OK && job->examined ? om_memory_leave(&w->memory, job, &w->reply, &w->message)
                                          : status;
}

static om_status fetch(worker *w) {
  return om_mirror_fetch(&w->memory.mirror, &w->request.job, w->memory.arena.bytes, &w->message);
}

static om_status examine(worker *w) {
  const om_placed_errand *placed = (const om_placed_errand *)w->payload;
  om_mirror *mirror = &w->memory.mirror;
  return om_examiner_reduce(&mirror->examiner, &placed->errand, mirror->tensors.bytes + placed->at,
                            w->memory.arena.bytes + om_tray_at(&w->request.job.regions),
                            &w->message);
}

static om_status (*const verbs[])(worker *w) = {
    [OM_DESCRIBE] = describe, [OM_OPEN] = open_backend, [OM_LIBRARIES] = name_libraries,
    [OM_LIST] = list,         [OM_PREPARE] = prepare,   [OM_RUN] = run,
    [OM_RELEASE] = release,   [OM_FETCH] = fetch,       [OM_EXAMINE] = examine,
};

/* A signal, such as the one that pauses an idle worker, can cut a transfer short. */
static bool transfer(const worker *w, void *bytes, size_t size, bool sending) {
  for (char *at = bytes; size;) {
    ssize_t done = sending ? send(w->socket, at, size, MSG_NOSIGNAL) : read(w->socket, at, size);
    if (done < 0 && errno == EINTR)
      continue;
    if (done <= 0)
      return false;
    at += done;
    size -= done;
  }
  return true;
}

static bool answer(worker *w) {
  char *strings = NULL;
  size_t size = 0;
  w->strings = or_die(open_memstream(&strings, &size));
  w->message.text[0] = '\0';
  w->reply = (om_reply){0};
  w->reply.status = *w->flaw.text ? om_say(&w->message, OM_FAILED, "%s", w->flaw.text)
                                  : verbs[w->request.verb](w);
  fclose(w->strings);
  fflush(stdout);

  w->message.text[sizeof w->message.text - 1] = '\0';
  size_t message_size = strlen(w->message.text) + 1;
  w->reply.size = message_size + size;
  bool sent = transfer(w, &w->reply, sizeof w->reply, true) &&
              transfer(w, w->message.text, message_size, true) && transfer(w, strings, size, true);
  free(strings);
  return sent;
}

void om_worker_attach(void) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  fcntl(OM_SOCKET_FD, F_SETFD, FD_CLOEXEC);
  fcntl(OM_ARENA_FD, F_SETFD, FD_CLOEXEC);
  /* Idle workers are stopped, and the kernel hangs up on a whole process group that holds a stopped
   * process when its shell goes away. So keep out of the harness's group. */
  setpgid(0, 0);
  signal(SIGTTOU, SIG_IGN);
  /* If a backend runs the machine out of memory, let that cost its worker and not the run. */
  FILE *score = fopen("/proc/self/oom_score_adj", "we");
  if (score) {
    fputs("1000", score);
    fclose(score);
  }
}

om_worker *om_worker_new(const om_plugin *plugin, const char *failure,
                         const om_interpreter *interpreter, int socket, int arena) {
  worker *w = or_die(malloc(sizeof *w));
  *w = (worker){{sizeof(om_listing), add_algorithm},
                socket,
                .interpreter = interpreter,
                .backend.size = sizeof(om_backend),
                .memory = {arena, .mirror.examiner.backend = &w->backend}};
  if (plugin)
    om_plugin_adopt(plugin, &w->plugin, &w->flaw);
  else
    om_say(&w->flaw, OM_FAILED, "%s", failure);
  return w;
}

bool om_worker_answer(om_worker *w) {
  if (!transfer(w, &w->request, sizeof w->request, false))
    return false;
  w->payload = or_die(malloc(w->request.size + 1));
  bool connected = transfer(w, w->payload, w->request.size, false) && answer(w);
  free(w->payload);
  return connected;
}

void om_worker_free(om_worker *w) {
  for (uint32_t i = 0; i < w->plan_count; i++)
    release_plan(w, &w->plans[i]);
  om_memory_free(&w->memory);
  if (w->options && w->plugin.close)
    w->plugin.close(w->backend.state);
  free(w->plans);
  free(w->options);
  free(w);
}

void om_worker_serve(const om_plugin *plugin, const char *failure,
                     const om_interpreter *interpreter) {
  om_worker *w = om_worker_new(plugin, failure, interpreter, OM_SOCKET_FD, OM_ARENA_FD);
  while (om_worker_answer(w))
    ;
  om_worker_free(w);
}
