/* What a backend is asked to compute: an op's name, its keys and its tensors.
 *
 * A problem is one block of bytes with no pointers in it, so it can be copied with memcpy. Its
 * records may grow at the end: reach them through the functions here, never by indexing.
 * `opmatch ops NAME` lists an op's keys and tensors. */
#ifndef OPMATCH_PROBLEM_H
#define OPMATCH_PROBLEM_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define OM_MAX_RANK 8
#define OM_NAME_SIZE 32

/* More will follow. Refuse a type that you do not know. */
typedef enum om_dtype {
  OM_F64 = 1,
  OM_F32 = 2,
  OM_F16 = 3,
  OM_BF16 = 4,
  OM_I64 = 5,
  OM_I32 = 6,
  /* Revision 4. Those of four bits lie two to a byte, the first in the low bits. Their strides and
   * offsets still count elements: one stride is 1, and the others are even. */
  OM_E4M3 = 7,
  OM_E5M2 = 8,
  OM_E2M1 = 9,
  OM_E8M0 = 10,
  OM_I8 = 11,
  OM_U8 = 12,
  OM_I4 = 13,
  OM_U4 = 14
} om_dtype;

/* A tensor that is updated in place has both. */
enum { OM_READ = 1, OM_WRITE = 2 };

typedef struct om_tensor {
  char name[OM_NAME_SIZE];
  int32_t dtype;             /* an om_dtype */
  int32_t access;            /* OM_READ, OM_WRITE or both */
  int32_t rank;              /* 1 to OM_MAX_RANK */
  int32_t in_place_of;       /* 1 + the index of the input whose memory this output takes; else 0 */
  int64_t offset;            /* elements from a 256-byte boundary to the data pointer */
  int64_t dims[OM_MAX_RANK]; /* in logical order (batch, channels, space) in every layout */
  int64_t strides[OM_MAX_RANK]; /* in elements, never negative; only inputs overlap themselves */
} om_tensor;

typedef enum om_key_type { OM_KEY_INTEGERS = 1, OM_KEY_REAL = 2, OM_KEY_WORD = 3 } om_key_type;

/* Defaults are filled in, lists have their full length and axes are not negative. Keys that give a
 * shape, a type or a layout are left out, since the tensors hold those. */
typedef struct om_key {
  char name[OM_NAME_SIZE];
  uint32_t type;       /* an om_key_type */
  uint32_t count;      /* of integers; 1 for the other types */
  uint64_t value_at;   /* bytes from the problem's start to int64_t[count], a double or a string */
  uint32_t is_list;    /* 1 if the op has it as a list, be that of one */
  uint32_t is_default; /* 1 if the case could leave it out; always 0 before opmatch 0.2 */
} om_key;

typedef struct om_problem {
  uint32_t size;     /* of the whole block, in bytes */
  uint32_t revision; /* the oldest OM_REVISION that knows all of this case's keys and types */
  char op[OM_NAME_SIZE];
  int32_t dtype;     /* the case's type; a tensor may have its own */
  uint32_t graph_at; /* 0, unless a suite defines the op; see graph.h */
  uint32_t key_count, key_size, keys_at;
  uint32_t tensor_count, tensor_size, tensors_at; /* a tensor that a key turns off is absent */
  /* Since revision 3: a bit for each input that `constant=` names, by its position. Only `pack`
   * can rely on it: a `run` must not keep such an input from one call to the next. */
  uint32_t constant;
} om_problem;

static inline int om_is_op(const om_problem *problem, const char *op) {
  return strcmp(problem->op, op) == 0;
}

static inline const om_tensor *om_tensor_at(const om_problem *problem, uint32_t index) {
  const char *tensors = (const char *)problem + problem->tensors_at;
  return (const om_tensor *)(tensors + (size_t)index * problem->tensor_size);
}

/* The named tensor's position in the problem, or -1 if it has none. */
static inline int om_tensor_index(const om_problem *problem, const char *name) {
  for (uint32_t i = 0; i < problem->tensor_count; i++)
    if (strcmp(om_tensor_at(problem, i)->name, name) == 0)
      return (int)i;
  return -1;
}

/* NULL if the problem has no such tensor. */
static inline const om_tensor *om_tensor_named(const om_problem *problem, const char *name) {
  int index = om_tensor_index(problem, name);
  return index < 0 ? NULL : om_tensor_at(problem, (uint32_t)index);
}

static inline const om_key *om_key_at(const om_problem *problem, uint32_t index) {
  const char *keys = (const char *)problem + problem->keys_at;
  return (const om_key *)(keys + (size_t)index * problem->key_size);
}

/* The value of a key, inside the problem; NULL if the op has no key of that name and type. */
static inline const void *om_key_value(const om_problem *problem, const char *name,
                                       om_key_type type) {
  for (uint32_t i = 0; i < problem->key_count; i++) {
    const om_key *key = om_key_at(problem, i);
    if (key->type == (uint32_t)type && strcmp(key->name, name) == 0)
      return (const char *)problem + key->value_at;
  }
  return NULL;
}

/* A list, such as one stride for each spatial axis; NULL if the op has no such key. */
static inline const int64_t *om_integers(const om_problem *problem, const char *name) {
  return (const int64_t *)om_key_value(problem, name, OM_KEY_INTEGERS);
}

/* An integer, an axis or a switch; 0 if the op has no such key. */
static inline int64_t om_integer(const om_problem *problem, const char *name) {
  const int64_t *value = om_integers(problem, name);
  return value ? *value : 0;
}

/* 0 if the op has no such key. */
static inline double om_real(const om_problem *problem, const char *name) {
  const double *value = (const double *)om_key_value(problem, name, OM_KEY_REAL);
  return value ? *value : 0;
}

/* Empty if the op has no such key. */
static inline const char *om_word(const om_problem *problem, const char *name) {
  const char *value = (const char *)om_key_value(problem, name, OM_KEY_WORD);
  return value ? value : "";
}

static inline int64_t om_element_count(const om_tensor *tensor) {
  int64_t count = 1;
  for (int axis = 0; axis < tensor->rank; axis++)
    count *= tensor->dims[axis];
  return count;
}

/* Where an element lies, in elements past the data pointer, given its place in logical order. */
static inline int64_t om_element_offset(const om_tensor *tensor, int64_t index) {
  int64_t offset = 0;
  for (int axis = tensor->rank - 1; axis >= 0 && index > 0; axis--) {
    offset += index % tensor->dims[axis] * tensor->strides[axis];
    index /= tensor->dims[axis];
  }
  return offset;
}

typedef enum om_layout { OM_NCHW = 0, OM_NHWC = 1 } om_layout;

/* The axis that a layout stores in the given place, counted from the outermost. */
static inline int om_stored_axis(om_layout layout, int rank, int place) {
  if (layout == OM_NCHW || place == 0)
    return place;
  return place == rank - 1 ? 1 : place + 1;
}

/* Whether the elements lie as in that layout, with no gaps. With axes of size 1, both may hold. */
static inline int om_is_dense(const om_tensor *tensor, om_layout layout) {
  int64_t stride = 1;
  for (int place = tensor->rank - 1; place >= 0; place--) {
    int axis = om_stored_axis(layout, tensor->rank, place);
    if (tensor->dims[axis] > 1 && tensor->strides[axis] != stride)
      return 0;
    stride *= tensor->dims[axis];
  }
  return 1;
}

#endif
