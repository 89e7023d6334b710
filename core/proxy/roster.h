/* The backends of one command: those that -b names, or else all that can be found. */
#pragma once

#include "core/definition/definition.h"
#include "core/proxy/proxy.h"

typedef enum {
  OM_TO_RUN,      /* they must be able to run on this machine */
  OM_TO_LIST,     /* naming their algorithms is enough */
  OM_TO_DESCRIBE, /* likewise, and those that ask to be named are wanted too */
} om_purpose;

typedef struct om_absentee {
  char *label, *reason;
} om_absentee;

typedef struct om_roster {
  om_arena *arena;
  GPtrArray *proxies;   /* of om_proxy, all open */
  GArray *absentees;    /* of om_absentee: found, but of no use here */
  GPtrArray *in_python; /* the names of those that were found, and passed over */
  GPtrArray *warnings;  /* sentences for the user */
  char **wrapper;       /* not owned; as in om_proxy, for the backends that are named */
  GStrv defined;        /* the names of the defined ops */
} om_roster;

/* `specs` ends with NULL, or is NULL. A backend that is named and cannot serve is an error. */
om_roster *om_roster_new(char **specs, char **wrapper, om_purpose purpose,
                         om_definitions *definitions, GError **error);
void om_roster_free(om_roster *roster);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_roster, om_roster_free)
