/* How an op is declared. Parsing, printing, help and checking are written once over these rules. */
#pragma once

#include "core/base/error.h"
#include "core/ops/axes.h"
#include "core/reference/reference.h"

enum { OM_MAX_KEYS = 32, OM_LONGEST_LIST = 1 << 20 };

/* The most elements that a tensor may hold or span. Sizes below it are exact as doubles. */
#define OM_MOST_ELEMENTS 0x1p48

typedef struct om_shape {
  int rank;
  int64_t dims[OM_MAX_RANK];
} om_shape;

typedef enum {
  OM_SHAPE_KEY,   /* 2x3x4 */
  OM_INTEGER_KEY, /* 3 */
  OM_SWITCH_KEY,  /* 0 or 1 */
  OM_REAL_KEY,    /* 1e-5 */
  OM_LIST_KEY,    /* 1,2, or one value for all */
  OM_CHOICE_KEY,  /* a word */
  OM_AXIS_KEY,    /* of the first key's shape; a negative one counts from the end */
  OM_AXES_KEY,    /* a set of those */
} om_key_kind;

typedef struct om_value {
  int count;
  int64_t *integers; /* owned; every kind but OM_REAL_KEY */
  double real;
} om_value;

typedef struct om_range {
  double least, most;
} om_range;

/* Keys are resolved in order, so a rule may depend on the keys before it. */
typedef struct om_key_rule {
  const char *name;
  om_key_kind kind;
  const char *fallback; /* the default, the key that gives it, or words for it; NULL if required */
  const char *help;
  om_range range;                  /* of each value, or of a shape's rank; all zero for any */
  int (*length)(const om_case *c); /* of a list */
  const om_axis_rule *along;       /* of a list: the axis, which is `placed` if values differ */
  const char *const *choices;      /* whose place is the value */
  om_value (*derive)(const om_case *c); /* the default, where `fallback` only describes it */
  bool (*matters)(const om_case *c);    /* if not, it gets its default. This may see any key */
  bool may_be_whole; /* a real that a backend may read as an integer too, if it is one */
  uint32_t since;    /* the OM_REVISION that brought it, if not the first */
} om_key_rule;

typedef enum {
  OM_CASE_TYPE,
  OM_WIDE_TYPE,  /* f32 when the case's type is narrower */
  OM_INDEX_TYPE, /* i64 */
  OM_LABEL_TYPE, /* i32 */
} om_type_rule;

/* A tensor's part in a sum of products. */
typedef enum {
  OM_NO_ROLE,
  OM_LEFT,   /* the factor that om_op.uses follows */
  OM_RIGHT,  /* the other factor */
  OM_ADDEND, /* added to the sum */
  OM_SUM,    /* the main output; an addend too, where it is read */
  /* These two have a value for each block of a factor, and none of the case's axes. */
  OM_SCALE,
  OM_ZERO_POINT,
} om_role;

/* The types that a tensor may have besides f64, f32, f16 and bf16. */
enum {
  OM_SMALL_FLOATS = 1 << OM_E4M3 | 1 << OM_E5M2 | 1 << OM_E2M1,
  OM_SMALL_INTEGERS = 1 << OM_I8 | 1 << OM_U8 | 1 << OM_I4 | 1 << OM_U4,
  OM_CODE_TYPES = OM_SMALL_FLOATS | OM_SMALL_INTEGERS,
  OM_SCALE_TYPES = 1 << OM_E4M3 | 1 << OM_E5M2 | 1 << OM_E8M0,
  OM_ZERO_TYPES = OM_SMALL_INTEGERS | 1 << OM_I32,
};

enum { OM_SMALL_TYPES_REVISION = 4 };

/* The values that an input may hold. */
typedef enum {
  OM_ANY_SIGN,
  OM_NOT_NEGATIVE,
  OM_POSITIVE,
  OM_PROBABILITIES,
  OM_INTERVAL, /* that of its usual values, which no probe leaves */
  OM_INDICES,
} om_domain;

/* The values that an input of indices may hold. */
typedef struct om_index_rule {
  int64_t limit; /* from 0 to this, less one */
  enum { OM_JUST_THOSE, OM_EXCEPT, OM_AND_ALSO } twist;
  int64_t other;    /* the value that the twist speaks of */
  int64_t distinct; /* if not 0, no value comes twice in each run of this many elements */
} om_index_rule;

/* The case of one tile of an op with an output of indices, and its data as dense doubles. */
typedef struct om_selection {
  const om_case *c;
  const double *x; /* the first input */
  double *indices;
} om_selection;

typedef struct om_tensor_rule {
  const char *name;
  int access;
  const char *shaped_by;                /* the key that gives its shape, or else */
  om_shape (*shape)(const om_case *c);  /* the function that does */
  const char *only_with;                /* it exists only when this key is not 0 */
  const char *read_with;                /* it is read too, scaled by this key, when that is not 0 */
  const char *transposed_by;            /* the switch that stores its last two axes swapped */
  const char *in_place_with;            /* the switch that gives it the first input's memory */
  const char *help;                     /* optional */
  const char *picked_by;                /* the indices, if only their elements of it are touched */
  bool (*exists)(const om_case *c);     /* optional, where no key says so */
  bool (*written_if)(const om_case *c); /* optional: it is then an output, and no input */
  double (*share_read)(const om_case *c); /* optional, if a kernel need not read all of it */
  om_axis_list axes;                      /* optional, in place of om_op.axes */
  om_type_rule type;
  int32_t dtype;        /* optional, in place of that */
  unsigned other_types; /* a bit for each */
  const char *of;       /* the factor that a scale or a zero point belongs to */
  bool ignores_layout;
  bool cancels;         /* an output that a broadcast input can make zero, but for rounding */
  bool has_no_gradient; /* an input of a defined op, for which NAME.bwd writes none */
  om_role role;
  bool finite; /* an input on whose infinities right kernels differ, so that it is given none */
  /* Its values where a probe names no others; standard normal if left out. If they are uniform, the
   * input is never negative, and if they also end at 1, it holds probabilities. */
  om_draw usual;
  om_domain domain;                         /* optional, in place of what they imply */
  om_index_rule (*valid)(const om_case *c); /* for an input of indices */
  /* For an output of indices, which must select the values of the op's first output, so that any
   * choice among ties is right. Replaces each by the value that it selects. Stops at one that may
   * not stand where it does, and returns its place; otherwise returns -1. */
  int64_t (*select)(const om_selection *selection);
} om_tensor_rule;

static inline bool om_is_grid(const om_tensor_rule *rule) {
  return rule->role >= OM_SCALE;
}

static inline bool om_holds_indices(const om_tensor_rule *rule) {
  return rule->type == OM_INDEX_TYPE || rule->type == OM_LABEL_TYPE;
}

typedef struct om_work {
  double flops;
  int64_t terms;  /* in each sum of products; 0 for other ops */
  double scratch; /* cells of a table that each of the reference's threads fills */
} om_work;

/* A set of inputs that only one family of ops needs. */
typedef struct om_probe_rule {
  const char *name; /* OM_USUAL_INPUTS alters the inputs that all the others start from */
  struct {
    const char *tensor;
    om_draw draw;
  } draws[4];
  bool (*suits)(const om_case *c); /* NULL for every case */
  bool correlated;                 /* rounding errors line up, as they do on constants */
  bool nonfinite;                  /* the inputs or the outputs hold NaN or infinities */
  /* Optional. Alters the inputs once they are drawn. */
  void (*adjust)(const om_case *c, const om_view *inputs);
} om_probe_rule;

#define OM_USUAL_INPUTS ""

/* Told of one product: an element of the sum, and the element of the right factor that it takes.
 * Elements are numbered in logical order. */
typedef void om_use_function(int64_t sum, int64_t right, void *data);

/* Every list ends with an empty entry. */
typedef struct om_op {
  const char *name, *summary, *example;
  const char *also_called; /* optional: other libraries' names for it, with spaces between */
  const char
      *small_example; /* optional: the one that `edges` crosses, with every optional tensor */
  const om_key_rule *const *keys;
  const om_tensor_rule *tensors; /* inputs first */
  /* Optional. Refuses keys that do not fit together, before any shape is asked for. */
  bool (*check)(const om_case *c, GError **error);
  /* Optional. The same for its tensors' types, once those are known. */
  bool (*check_types)(const om_case *c, GError **error);
  om_work (*work)(const om_case *c);
  om_reference reference;
  om_axis_list axes; /* of each tensor that lists none of its own */
  /* Outputs at different places along a free axis are computed apart and alike, so a range of it is
   * a smaller case of the same op. An axis is not free in a case whose tensors disagree on its
   * size, except where the op `broadcasts` one of size 1. */
  om_axis_list free;
  /* As `free`, but some outputs lack the axis and sum over it. The reference gives their sums to
   * carried_on, and skips any output that has no `values`. */
  om_axis_list summed;
  /* Outputs along it are computed apart, but not alike. The reference asks origin_of. */
  om_axis_list placed;
  bool broadcasts;
  const om_reduction_rule *reductions;
  bool exact; /* it only moves values, so each output is the reference, rounded once */
  /* Beyond those that follow from its axes, reductions, roles and types. */
  const om_probe_rule *probes;
  /* Optional. Has the last word on every probe's inputs, which are those of the whole case. */
  void (*arrange)(const om_case *c, uint64_t seed, const om_view *inputs);
  /* Optional. The OM_REVISION that brought this case, where its keys and types do not tell. */
  uint32_t (*since)(const om_case *c);
  /* Optional. Whether the outputs that `cancel` do so in this case, whatever its inputs. */
  bool (*is_flat)(const om_case *c);
  /* For a backward op: inputs that are named like this op's outputs come from running it. */
  const struct om_op *forward;
  /* For a sum of products: reports each product that takes this element of the left factor. */
  void (*uses)(const om_case *c, int64_t left, om_use_function *use, void *data);

  /* For an op that a suite defines. Its cases' shapes, axes and work then come from their graphs.
   */
  struct om_definition *definition;
  /* Its steps are the harness's own choice, so it is not tried where their order could overflow. */
  bool derived;
} om_op;

/* An op with every key and tensor resolved. core/case makes these. */
struct om_case {
  const om_op *op;
  om_value values[OM_MAX_KEYS]; /* in the order of the op's keys */
  om_dtype dtype;               /* as it is spelt: that of most tensors */
  int tensor_count;
  om_tensor tensors[OM_MAX_TENSORS];
  const om_tensor_rule *rules[OM_MAX_TENSORS];
  om_work work;
  int axis_count;
  om_axis axes[OM_MAX_AXES];
  om_axis_set free, placed;
  om_axis_set summed; /* none, if the reference can take all of them in one go */
  om_tensor_axes axes_of[OM_MAX_TENSORS];
  struct om_expansion *expansion; /* NULL unless a suite defines the op */
  char *text;                     /* the canonical spelling */
  unsigned constant;              /* a bit for each input that `constant=` names */
  unsigned fixed; /* a bit for each input that keeps the values of the case's examples */
};

/* -1 if the op has no such key. */
int om_op_key_index(const om_op *op, const char *name);

/* The key must be one of the op's. */
const om_value *om_case_value(const om_case *c, const char *key);
om_shape om_case_shape(const om_case *c, const char *key);
const int64_t *om_case_list(const om_case *c, const char *key);
int64_t om_case_integer(const om_case *c, const char *key);

/* An integer or a real, or `absent` if the op has no such key. */
double om_case_number(const om_case *c, const char *key, double absent);

/* Places in om_case.tensors, or -1. */
int om_case_tensor(const om_case *c, const char *name);
int om_case_role(const om_case *c, om_role role);
int om_case_grid(const om_case *c, int factor, om_role role); /* its scale or its zero point */
int om_case_first_output(const om_case *c);

static inline om_dtype om_case_working_type(const om_case *c) {
  return om_working_type(c->tensors, c->tensor_count);
}

/* Those along which outputs are computed apart. */
static inline om_axis_set om_separate_axes(const om_case *c) {
  return c->free | c->placed;
}

/* Those along which a tile may be shorter than the case. */
static inline om_axis_set om_cut_axes(const om_case *c) {
  return c->free | c->summed | c->placed;
}

/* Whether some input's elements share memory. */
bool om_case_broadcasts(const om_case *c);

/* The product of the dims from axis `first` on. */
int64_t om_shape_count(om_shape shape, int first);

/* The word that a choice has. */
const char *om_case_word(const om_case *c, const char *key);

/* The work of so many flops for each element of the largest tensor. */
om_work om_work_per_element(const om_case *c, double flops);

/* The default of a shape key whose tensor may be left out. */
om_value om_no_shape(const om_case *c);

/* Keys that several ops share. */
extern const om_key_rule om_x_key, om_beta_key, om_bias_key, om_inplace_key;

#define OM_KEYS(...)                                                                               \
  (const om_key_rule *const[]) {                                                                   \
    __VA_ARGS__, NULL                                                                              \
  }
#define OM_TENSORS(...)                                                                            \
  (const om_tensor_rule[]) {                                                                       \
    __VA_ARGS__, {0}                                                                               \
  }
