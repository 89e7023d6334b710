/* What one file has yielded: its cases, and remarks on what was left out or changed. */
#pragma once

#include "core/case/suite.h"

typedef enum {
  OM_IDLE, /* left out, with no work lost */
  OM_LEFT_OUT,
  OM_CHANGED,
  OM_REMARK_KINDS
} om_remark_kind;

typedef struct om_remark {
  om_remark_kind kind;
  char *text;    /* WHAT: WHY. It holds the file's own words, which may not be printable */
  int64_t count; /* of the ops that it is true of */
  int64_t line;  /* of the first of them; 0 in a model */
} om_remark;

typedef struct om_imported {
  char *file;
  int64_t line; /* where the op at hand starts */
  om_suite suite;
  GPtrArray *remarks;
  GHashTable *remark_for[OM_REMARK_KINDS];
  GError *error; /* with its place; set once the cases are past their limit */
} om_imported;

om_imported *om_imported_new(const char *file);
void om_imported_free(void *pointer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_imported, om_imported_free)

void om_imported_add(om_imported *imported, const om_entry *entry);
void om_imported_remark(om_imported *imported, om_remark_kind kind, const char *what,
                        const char *why);

/* Adds the cases and remarks that it lacks. Returns how many ops the cases stand for. */
int64_t om_imported_supplement(om_imported *imported, const om_imported *more);
