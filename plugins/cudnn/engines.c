#include "plugins/cudnn/engines.h"

#include <inttypes.h>

/* Room to spare, since a newer cuDNN than the header's knows more of each. */
enum { MOST_KNOBS = 128, MOST_NOTES = 32, LONGEST_NAME = 256 };

#define NOTE(name) (1U << CUDNN_NUMERICAL_NOTE_##name)

/* Reads a list of notes into a set of bits. Both kinds of note are ints. */
static unsigned read_notes(plan *p, descriptor engine, cudnnBackendAttributeName_t name,
                           cudnnBackendAttributeType_t type) {
  unsigned notes[MOST_NOTES], set = 0;
  for (int64_t i = read_attribute(p, engine, name, type, MOST_NOTES, notes); i-- > 0;)
    set |= notes[i] < MOST_NOTES ? 1U << notes[i] : 0;
  return set;
}

static unsigned numerical_notes(plan *p, descriptor engine) {
  return read_notes(p, engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE);
}

static bool is_compiled_late(plan *p, descriptor engine) {
  return read_notes(p, engine, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE) >>
             CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION &
         1;
}

typedef struct offered {
  char name[LONGEST_NAME];
  int64_t index, splits; /* of the sum, or 0 if no knob sets that */
  const struct offered *earlier;
} offered;

/* cuDNN does not say how often an engine rounds its partial sums. If no knob tells, allow for once
 * in every warp's worth of terms, and in a short sum for more. */
static int64_t roundings_of(const plan *p, const offered *one) {
  enum { WARP = 32, AT_LEAST = 64 };
  int64_t guess = p->terms / WARP > AT_LEAST ? p->terms / WARP : AT_LEAST;
  return one->splits > 0 ? one->splits : guess < p->terms ? guess : p->terms;
}

static void declare(const plan *p, const offered *one, unsigned notes, char *words, size_t size) {
  int32_t type = p->input_type;
  bool half = is_half(type);
  /* The engine that fuses anything is noted for tensor cores even where it multiplies nothing. */
  notes &= p->terms ? ~0U : NOTE(NONDETERMINISTIC);
  char partials[64];
  snprintf(partials, sizeof partials, "half_partials=%" PRId64, roundings_of(p, one));
  const struct {
    bool holds;
    const char *word;
  } rules[] = {
      {type == OM_F32 && notes & (NOTE(TENSOR_CORE) | NOTE(DOWN_CONVERT_INPUTS)), "tf32"},
      {type == OM_F32 && notes & NOTE(DOWN_CONVERT_INPUTS), "inputs=f16,inputs=bf16"},
      {half && notes & NOTE(TENSOR_CORE), "truncating"},
      {notes & (NOTE(FFT) | NOTE(WINOGRAD_TILE_4x4)), "transform=2"},
      {notes & NOTE(WINOGRAD) && !(notes & NOTE(WINOGRAD_TILE_4x4)), "transform=16"},
      {half && notes & NOTE(REDUCED_PRECISION_REDUCTION), partials},
      {p->terms && !(notes & NOTE(STRICT_NAN_PROP)), "spreads_nan"},
      {p->declares, p->declares},
      {notes & NOTE(NONDETERMINISTIC) || p->uses_atomics, "nondeterministic"},
  };
  for (size_t i = 0; i < sizeof rules / sizeof *rules; i++)
    if (rules[i].holds)
      append(words, size, ",", rules[i].word);
}

static void identify(plan *p, descriptor config, descriptor engine, offered *one) {
  int64_t values[MOST_KNOBS] = {0};
  READ(p, engine, ENGINE_GLOBAL_INDEX, INT64, 1, &one->index);
  const struct possession *before = p->possessions;
  descriptor choices[CUDNN_KNOB_TYPE_COUNTS]; /* asked how many there are, cuDNN says none */
  for (int i = 0; i < CUDNN_KNOB_TYPE_COUNTS; i++)
    choices[i] = create(p, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR);
  int64_t count =
      READ(p, config, ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR, CUDNN_KNOB_TYPE_COUNTS, choices);
  bool chosen[MOST_KNOBS] = {false};
  for (int i = 0; i < count; i++) {
    cudnnBackendKnobType_t knob = 0;
    READ(p, choices[i], KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, 1, &knob);
    if (require(p, (int)knob < MOST_KNOBS, "this plugin does not know knob %d", knob))
      chosen[knob] = READ(p, choices[i], KNOB_CHOICE_KNOB_VALUE, INT64, 1, &values[knob]);
  }
  disown_since(p, before);

  char *name = one->name;
  one->splits = values[CUDNN_KNOB_TYPE_SPLIT_K_SLC] > 0 ? values[CUDNN_KNOB_TYPE_SPLIT_K_SLC]
                                                        : values[CUDNN_KNOB_TYPE_SPLIT_K];
  snprintf(name, LONGEST_NAME, "eng%" PRId64, one->index);
  for (int knob = 0; knob < MOST_KNOBS; knob++)
    if (chosen[knob])
      snprintf(name + strlen(name), LONGEST_NAME - strlen(name), "_k%d=%" PRId64, knob,
               values[knob]);
  append(name, LONGEST_NAME, "", p->suffix);
}

/* Returns the newest of those offered. */
static const offered *offer_config(plan *p, descriptor config, const offered *so_far,
                                   om_listing *listing) {
  offered *one = plan_memory(p, sizeof *one);
  descriptor engine = create(p, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  READ(p, config, ENGINECFG_ENGINE, BACKEND_DESCRIPTOR, 1, &engine);
  identify(p, config, engine, one);
  bool has_sibling = false;
  for (const offered *other = so_far; other; other = other->earlier) {
    if (strcmp(other->name, one->name) == 0)
      return so_far;
    has_sibling |= other->index == one->index;
  }
  int64_t workspace = 0;
  READ(p, config, ENGINECFG_WORKSPACE_SIZE, INT64, 1, &workspace);
  char declares[256] = "";
  unsigned notes = numerical_notes(p, engine);
  declare(p, one, notes, declares, sizeof declares);
  /* Compiling takes about a second for each of an engine's dozens of settings. And no framework
   * lets an engine turn f32 into a half type. */
  bool shunned = (has_sibling && is_compiled_late(p, engine)) || notes & NOTE(DOWN_CONVERT_INPUTS);
  if (!going(p))
    return so_far;
  om_offer(listing, one->name, p->scratch + workspace, declares, shunned ? OM_LAST_RESORT : 0);
  one->earlier = so_far;
  return one;
}

/* A mode or an engine that declines leaves the others standing. */
static void forgive(plan *p) {
  p->status = p->status == OM_UNSUPPORTED ? OM_OK : p->status;
}

static const offered *offer_mode(plan *p, cudnnBackendHeurMode_t mode, const offered *so_far,
                                 om_listing *listing) {
  descriptor heuristics = MAKE(p, ENGINEHEUR, LINK(ENGINEHEUR_OPERATION_GRAPH, p->graph),
                               VALUES(ENGINEHEUR_MODE, HEUR_MODE, 1, &mode),
                               LINK(ENGINEHEUR_DEVICEPROP, p->backend->absent_gpu));
  /* The first count is only an upper bound. */
  int64_t count = READ(p, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, 0, NULL);
  descriptor *configs = plan_memory(p, (count + 1) * sizeof *configs);
  for (int64_t i = 0; i < count; i++)
    configs[i] = create(p, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  count = count ? READ(p, heuristics, ENGINEHEUR_RESULTS, BACKEND_DESCRIPTOR, count, configs) : 0;
  forgive(p);
  for (int64_t i = 0; i < count; i++) {
    so_far = offer_config(p, configs[i], so_far, listing);
    forgive(p);
  }
  return so_far;
}

void offer_engines(plan *p, om_listing *listing) {
  const offered *newest = offer_mode(p, CUDNN_HEUR_MODE_A, NULL, listing);
  newest = offer_mode(p, CUDNN_HEUR_MODE_B, newest, listing);
  newest = offer_mode(p, CUDNN_HEUR_MODE_FALLBACK, newest, listing);
  om_message reason;
  take_reason(&reason);
  require(p, newest, "none of cuDNN's graph engines takes this case%s",
          p->advice ? p->advice : reason.text);
}

bool names_engine(const char *name) {
  return strncmp(name, "eng", strlen("eng")) == 0;
}

static void spell_notes(unsigned notes, om_message *message) {
  static const char *const names[] = {"tensor core",
                                      "down-converts inputs",
                                      "reduced-precision reduction",
                                      "FFT",
                                      "nondeterministic",
                                      "Winograd",
                                      "4x4 tiles",
                                      "6x6 tiles",
                                      "13x13 tiles",
                                      "strict NaN propagation"};
  char list[256] = "";
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (notes >> i & 1)
      append(list, sizeof list, ", ", names[i]);
  om_say(message, OM_OK, "%s%s", *list ? "cuDNN's notes: " : "", list);
}

void compile_engine(plan *p, const char *name) {
  char *at;
  int64_t index = strtoll(name + strlen("eng"), &at, 10);
  descriptor knobs[MOST_KNOBS];
  int count = 0;
  while (count < MOST_KNOBS && strncmp(at, "_k", 2) == 0) {
    cudnnBackendKnobType_t knob = strtol(at + 2, &at, 10);
    int64_t value = strtoll(at + (*at == '='), &at, 10);
    knobs[count++] = MAKE(p, KNOB_CHOICE, VALUES(KNOB_CHOICE_KNOB_TYPE, KNOB_TYPE, 1, &knob),
                          VALUES(KNOB_CHOICE_KNOB_VALUE, INT64, 1, &value));
  }
  require(p, strcmp(at, p->suffix) == 0, "cuDNN has no engine %s for this case", name);
  descriptor engine = MAKE(p, ENGINE, LINK(ENGINE_OPERATION_GRAPH, p->graph),
                           VALUES(ENGINE_GLOBAL_INDEX, INT64, 1, &index),
                           LINK(ENGINE_DEVICEPROP, p->backend->absent_gpu));
  descriptor config = MAKE(p, ENGINECFG, LINK(ENGINECFG_ENGINE, engine),
                           VALUES(ENGINECFG_KNOB_CHOICES, BACKEND_DESCRIPTOR, count, knobs));
  p->executable = MAKE(p, EXECUTION_PLAN, HANDLE(EXECUTION_PLAN_HANDLE, p),
                       LINK(EXECUTION_PLAN_ENGINE_CONFIG, config),
                       LINK(EXECUTION_PLAN_DEVICEPROP, p->backend->absent_gpu));
  int64_t listed = 0, needed = 0;
  READ(p, config, ENGINECFG_WORKSPACE_SIZE, INT64, 1, &listed);
  READ(p, p->executable, EXECUTION_PLAN_WORKSPACE_SIZE, INT64, 1, &needed);
  require(p, needed <= listed,
          "cuDNN listed %" PRId64 " bytes of workspace for it, and then planned for %" PRId64,
          listed, needed);
  unsigned notes = numerical_notes(p, engine);
  if (going(p))
    spell_notes(notes, p->why);
}
