/* The cases that a command's inputs stand for: swept, overridden, canonical and merged. */
#pragma once

#include "core/case/case.h"

enum { OM_LONGEST_NAME = 1000 };

/* A case is kept as text, since there may be a million of them. */
typedef struct om_entry {
  char *text;      /* canonical */
  char *name;      /* the first that it was given, or NULL */
  int64_t count;   /* how often a model runs it */
  char *place;     /* where it first stands, for messages */
  const om_op *op; /* of which it holds a reference */
} om_entry;

static inline om_case *om_entry_case(const om_entry *entry) {
  return om_case_of(entry->op, entry->text);
}

/* `inputs` and `withs`, which are KEY=VALUE, end with NULL. Returns om_entry pointers, in order. */
GPtrArray *om_suite_load(char **inputs, char **withs, GError **error);

/* The same, but it adds the inputs' definitions to these, and they need have no cases. */
GPtrArray *om_suite_load_into(om_definitions *definitions, char **inputs, char **withs,
                              GError **error);

/* Takes the line's `name` and `count`, and resolves the rest. */
om_entry *om_entry_new(om_line *line, const char *place, GError **error);
void om_entry_free(void *pointer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_entry, om_entry_free)

/* Entries in the order that they came, with equal cases merged. */
typedef struct om_suite {
  GPtrArray *entries;
  GHashTable *by_text;
} om_suite;

om_suite om_suite_new(void);
void om_suite_clear(om_suite *suite);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(om_suite, om_suite_clear)

/* Adds a copy of the entry, or else its count to its twin's. */
bool om_suite_merge(om_suite *suite, const om_entry *entry, GError **error);

/* A line of a suite that gives the entry back. The caller frees it. */
char *om_entry_spell(const om_entry *entry);
