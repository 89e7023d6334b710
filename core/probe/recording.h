/* A case with real inputs, and perhaps the outputs that someone got, from a safetensors file. */
#pragma once

#include "core/case/suite.h"
#include "core/probe/probe.h"
#include "core/results/result.h"
#include "core/tensor/safetensors.h"

typedef struct om_recording {
  om_safetensors *file;
  om_entry *entry; /* its place is the file's path */
  om_case *c;
  om_declarations declared; /* by whatever made the outputs */
  unsigned exact;           /* a bit for each output that its inputs make exact */
  om_inputs inputs;
  unsigned outputs;              /* a bit for each tensor whose output it holds */
  om_view fixed[OM_MAX_TENSORS]; /* of examples: the values of each fixed input */
} om_recording;

/* Validates the file against its case, and reads no data but its indices. */
om_recording *om_recording_open(const char *path, GError **error);
/* The same, for one that is a case's first probe. No message has its path, which no user chose. */
om_recording *om_examples_open(const char *path, GError **error);
void om_recording_free(om_recording *recording);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_recording, om_recording_free)

/* Their cases, as om_entry pointers. */
GPtrArray *om_list_recordings(char *const *paths,
                              om_recording *(*open)(const char *path, GError **error),
                              GError **error);

/* Lays the inputs out in these views, and says how they can be judged. */
bool om_recording_load(const om_recording *recording, const om_view *inputs, om_probe *probe,
                       GError **error);

/* One output: dense, in logical order. The caller frees it. */
void *om_recording_output(const om_recording *recording, int index, GError **error);

/* Records a probe's inputs and the outputs, of which those with no data are left out, with what a
 * replay needs to judge them as the probe did. */
bool om_recording_save(const char *path, const om_case *c, const om_probe *probe,
                       const om_view *inputs, const om_view *outputs, const om_result *result,
                       GError **error);

/* The bytes that such a file takes, roughly. */
double om_recording_size(const om_case *c);
