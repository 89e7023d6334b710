/* One record of cuDNN's log: a call's arguments, nested by indentation. A graph that is logged as
 * JSON is brought to the same form. */
#pragma once

#include "core/import/layer.h"

typedef struct om_logged {
  int depth;         /* its members follow it, and are deeper; a record ends with -1 */
  const char *name;  /* in lower case and less any "Desc", so that xDesc and JSON's X are both x */
  const char *type;  /* or "" */
  const char *value; /* a pointer's address, an enum's name; NULL if it has members instead */
} om_logged;

typedef struct om_cudnn_call {
  GArray *fields;
  GStringChunk *texts;
  size_t size;
  bool flat;          /* its indentation is lost, as when it was pasted into a web page */
  bool in_descriptor; /* the next field of a flat record may be a member of one */
} om_cudnn_call;

om_cudnn_call om_cudnn_call_new(void);
void om_cudnn_call_clear(om_cudnn_call *call);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_cudnn_call, om_cudnn_call_clear)

/* Empties it, and names the field that holds all others. */
void om_cudnn_call_start(om_cudnn_call *call, const char *function);

/* From a line such as "    name: type=int; val=4;". */
void om_cudnn_call_add(om_cudnn_call *call, const char *line);

/* Adds a graph's operations. Returns false if the text does not start with such JSON. */
bool om_cudnn_call_add_json(om_cudnn_call *call, const char *text);

/* The field that holds all others, or NULL if the record is past the limit on its size. */
const om_logged *om_cudnn_call_root(const om_cudnn_call *call);

/* The member that follows `after`, or the first if that is NULL. NULL at the end. */
const om_logged *om_logged_next(const om_logged *parent, const om_logged *after);

/* The first member with one of these names, which have spaces between. `parent` may be NULL. */
const om_logged *om_logged_member(const om_logged *parent, const char *names);

/* Its value; NULL if there is none, or it is a null pointer. */
const char *om_logged_word(const om_logged *parent, const char *names);
double om_logged_real(const om_logged *parent, const char *names, double absent);
om_numbers om_logged_list(const om_logged *parent, const char *names);

/* Whether it has such a tensor or filter, and not just an empty descriptor. */
bool om_logged_has_tensor(const om_logged *parent, const char *names);

/* A tensor that never reaches memory has only its shape. */
om_operand om_logged_operand(om_layer *layer, const om_logged *parent, const char *names);
