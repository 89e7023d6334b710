/* Whether times from two machines, or of two backends, may be compared. Each is a description from
 * a run's first line. A difference is a sentence that the caller frees, or NULL if there is none.
 */
#pragma once

#include "core/results/json.h"

json_t *om_this_machine(void);

/* "AMD EPYC, 2 cores". The caller frees it. */
char *om_machine_describe(const json_t *machine);

/* The host's name and kernel are no difference, so that a cluster's nodes are alike. */
char *om_machine_difference(const json_t *a, const json_t *b);

/* The name of the plugin's file, or of one of its libraries, if the two differ in its content. */
char *om_rebuilt_file(const json_t *a, const json_t *b);

/* In the plugin, its version, its hardware or the content of its files. */
char *om_library_difference(const json_t *a, const json_t *b);

/* In the options, less those that only choose among algorithms or among like GPUs. */
char *om_options_difference(const json_t *a, const json_t *b);

/* Whether two backends' `hardware` names one kind of device, whatever its settings. */
bool om_same_device(const json_t *a, const json_t *b);

/* Of two sets of definitions, by their ops' names. */
char *om_definitions_difference(json_t *a, const json_t *b);
