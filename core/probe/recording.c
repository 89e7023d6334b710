#include "core/probe/recording.h"

#include "core/base/file.h"
#include "core/base/file_kind.h"
#include "core/base/text.h"
#include "core/probe/indices.h"

static const char OUTPUT[] = "out.";

static bool check_tensors(om_recording *recording, GError **error) {
  const om_case *c = recording->c;
  for (int i = 0; i < c->tensor_count; i++)
    if (c->tensors[i].access & OM_READ &&
        !om_safetensors_expect(recording->file, c->tensors[i].name, &c->tensors[i], error)) {
      if (c->rules[i]->help)
        om_extend_error(error, " (%s)", c->rules[i]->help);
      return false;
    }

  /* A mistyped output would otherwise go unjudged, and look like a pass. */
  g_auto(GStrv) names = om_safetensors_names(recording->file);
  for (char **name = names; *name; name++) {
    bool is_output = g_str_has_prefix(*name, OUTPUT);
    int index = om_case_tensor(c, *name + (is_output ? strlen(OUTPUT) : 0));
    if (index < 0 || !(c->tensors[index].access & (is_output ? OM_WRITE : OM_READ)))
      return om_fail(error, "tensor %s is no input of \"%s\", nor %sNAME for an output", *name,
                     c->text, OUTPUT);
    if (!om_safetensors_expect(recording->file, *name, &c->tensors[index], error))
      return false;
    recording->outputs |= is_output ? 1U << index : 0;
  }
  return true;
}

static bool check_indices(const om_recording *recording, GError **error) {
  const om_case *c = recording->c;
  for (int i = 0; i < c->tensor_count; i++) {
    if (c->tensors[i].access != OM_READ || !om_holds_indices(c->rules[i]) || c->fixed >> i & 1)
      continue;
    g_autofree void *data =
        om_safetensors_read(recording->file, c->tensors[i].name, c->tensors[i].dtype, error);
    if (!data || !om_check_indices(om_valid_indices(c, i), &c->tensors[i], data, error))
      return false;
  }
  return true;
}

/* Sets a bit for each tensor that this metadata lists. */
static bool read_names(const om_recording *recording, const char *key, int access, unsigned *bits,
                       GError **error) {
  const char *list = om_safetensors_metadata(recording->file, key);
  g_auto(GStrv) names = g_strsplit(list ? list : "", ",", -1);
  for (char **name = names; *name; name++) {
    int index = om_case_tensor(recording->c, g_strstrip(*name));
    if (index < 0 || !(recording->c->tensors[index].access & access))
      return om_fail(error, "its metadata `%s` names %s, which is no %s", key, *name,
                     access == OM_READ ? "input" : "output");
    *bits |= 1U << index;
  }
  return true;
}

static bool read_standard(om_recording *recording, GError **error) {
  /* Only a defined op's reference copes with any index. */
  if (!read_names(recording, "exact", OM_WRITE, &recording->exact, error) ||
      (recording->c->expansion &&
       !read_names(recording, "fixed", OM_READ, &recording->c->fixed, error)))
    return false;
  const char *inputs = om_safetensors_metadata(recording->file, "inputs");
  recording->inputs = om_same(inputs, "random")      ? OM_RANDOM_INPUTS
                      : om_same(inputs, "patterned") ? OM_PATTERNED_INPUTS
                                                     : OM_UNKNOWN_INPUTS;
  return true;
}

static bool read_header(om_recording *recording, const char *path, const char *place,
                        GError **error) {
  recording->file = om_safetensors_open(path, error);
  if (!recording->file)
    return false;
  const char *text = om_safetensors_metadata(recording->file, "case");
  if (!text)
    return om_fail(error, "its metadata has no `case`, the line that says what it recorded");
  const char *definition = om_safetensors_metadata(recording->file, "definition");
  g_autoptr(om_definitions) definitions = om_definitions_new();
  if (definition && !om_definitions_restore(definitions, definition, place, error))
    return false;
  g_autoptr(om_line) line = om_line_parse(definitions, text, error);
  recording->entry = line ? om_entry_new(line, path, error) : NULL;
  if (!recording->entry)
    return om_fail_at(error, "in its metadata `case`: ");
  recording->c = om_entry_case(recording->entry);
  return om_declarations_parse(om_safetensors_metadata(recording->file, "declares"),
                               &recording->declared, error) &&
         read_standard(recording, error) && check_tensors(recording, error) &&
         check_indices(recording, error);
}

om_recording *om_recording_open(const char *path, GError **error) {
  g_autoptr(om_recording) recording = g_new0(om_recording, 1);
  om_protect_input(path);
  g_autofree char *name = g_path_get_basename(path);
  g_autofree char *place = g_strdup_printf("the metadata of %s", name);
  if (read_header(recording, path, place, error))
    return g_steal_pointer(&recording);
  g_prefix_error(error, "%s: ", path);
  om_explain_wrong_kind(path, OM_RECORDING_FILE, error);
  return NULL;
}

om_recording *om_examples_open(const char *path, GError **error) {
  g_autoptr(om_recording) recording = g_new0(om_recording, 1);
  if (!read_header(recording, path, "the reference's definition", error))
    return NULL;
  const om_case *c = recording->c;
  for (int i = 0; i < c->tensor_count; i++) {
    if (!(c->fixed >> i & 1))
      continue;
    const om_tensor *tensor = &c->tensors[i];
    recording->fixed[i] =
        om_view_dense(tensor, tensor->dtype,
                      om_safetensors_read(recording->file, tensor->name, tensor->dtype, error));
    if (!recording->fixed[i].data)
      return NULL;
  }
  return g_steal_pointer(&recording);
}

void om_recording_free(om_recording *recording) {
  g_clear_pointer(&recording->file, om_safetensors_free);
  g_clear_pointer(&recording->entry, om_entry_free);
  g_clear_pointer(&recording->c, om_case_free);
  for (int i = 0; i < OM_MAX_TENSORS; i++)
    g_free(recording->fixed[i].data);
  g_free(recording);
}

GPtrArray *om_list_recordings(char *const *paths,
                              om_recording *(*open)(const char *path, GError **error),
                              GError **error) {
  g_autoptr(GPtrArray) entries = g_ptr_array_new_with_free_func(om_entry_free);
  for (char *const *path = paths; *path; path++) {
    g_autoptr(om_recording) recording = open(*path, error);
    if (!recording)
      return NULL;
    g_ptr_array_add(entries, g_steal_pointer(&recording->entry));
  }
  return g_steal_pointer(&entries);
}

static bool load_input(const om_recording *recording, int index, const om_view *input,
                       om_probe *probe, GError **error) {
  const om_tensor *tensor = &recording->c->tensors[index];
  g_autofree void *data = om_safetensors_read(recording->file, tensor->name, tensor->dtype, error);
  if (!data)
    return false;
  om_view dense = om_view_dense(tensor, tensor->dtype, data);
  om_view_copy(input, &dense);
  bool overlaps = om_tensor_overlaps(tensor);
  for (int64_t i = 0, count = om_element_count(tensor); i < count; i++) {
    double value = om_load(tensor->dtype, data, i);
    double kept =
        overlaps ? om_load(tensor->dtype, input->data, om_element_offset(tensor, i)) : value;
    if (kept != value && !(isnan(kept) && isnan(value)))
      return om_fail(error, "%s.strides overlap elements of %s that hold different values",
                     tensor->name, tensor->name);
    probe->nonfinite |= !isfinite(value);
  }
  return true;
}

bool om_recording_load(const om_recording *recording, const om_view *inputs, om_probe *probe,
                       GError **error) {
  *probe = (om_probe){"recorded", .period = om_tile_whole(recording->c),
                      .correlated = recording->inputs != OM_RANDOM_INPUTS,
                      .recorded = recording->inputs == OM_UNKNOWN_INPUTS, .typical = true,
                      .no_excuse = OM_DROPS_NAN,
                      .exact = recording->c->op->exact ? ~0U : recording->exact,
                      /* The file does not say how many bits its inputs have, so only what its maker
                         declared is sure to keep them. */
                      .inexact_for = (OM_TF32 | OM_TRANSFORM | OM_HALF_PARTIALS | OM_SHORT_SUMS) &
                                     ~(recording->c->op->exact ? ~0U : recording->declared.flags)};
  for (int i = 0; i < recording->c->tensor_count; i++)
    if (recording->c->tensors[i].access & OM_READ &&
        !load_input(recording, i, &inputs[i], probe, error))
      return false;
  probe->not_for = probe->nonfinite ? OM_DROPS_NAN : 0;
  return true;
}

void *om_recording_output(const om_recording *recording, int index, GError **error) {
  g_autofree char *name = g_strconcat(OUTPUT, recording->c->tensors[index].name, NULL);
  return om_safetensors_read(recording->file, name, recording->c->tensors[index].dtype, error);
}

bool om_recording_save(const char *path, const om_case *c, const om_probe *probe,
                       const om_view *inputs, const om_view *outputs, const om_result *result,
                       GError **error) {
  om_tensor tensors[2 * OM_MAX_TENSORS];
  om_view views[2 * OM_MAX_TENSORS];
  int count = 0;
  g_autoptr(GString) exact = g_string_new(NULL), fixed = g_string_new(NULL);
  for (int i = 0; i < c->tensor_count; i++) {
    const om_tensor *tensor = &c->tensors[i];
    if (tensor->access & OM_READ) {
      tensors[count] = *tensor;
      views[count++] = inputs[i];
    }
    if (outputs[i].data) {
      tensors[count] = *tensor;
      g_snprintf(tensors[count].name, OM_NAME_SIZE, "%s%s", OUTPUT, tensor->name);
      views[count++] = outputs[i];
    }
    if (tensor->access & OM_WRITE && probe->exact >> i & 1 &&
        !(result->declared.flags & probe->inexact_for))
      g_string_append_printf(exact, "%s%s", exact->len ? "," : "", tensor->name);
    if (c->fixed >> i & 1)
      g_string_append_printf(fixed, "%s%s", fixed->len ? "," : "", tensor->name);
  }
  g_auto(GStrv) words = om_declarations_spell(&result->declared);
  g_autofree char *declares = g_strjoinv(",", words);
  bool sums_repeat = om_repeating_axes(c) & c->summed; /* on nearly every probe */
  const char *pattern = probe->correlated || sums_repeat ? "patterned" : "random";
  const char *metadata[] = {"case",       c->text,
                            "declares",   declares,
                            "exact",      exact->str,
                            "fixed",      fixed->len ? fixed->str : NULL,
                            "inputs",     probe->recorded ? NULL : pattern,
                            "definition", om_op_text(c->op),
                            "backend",    result->backend,
                            "algorithm",  result->algorithm,
                            "reason",     result->outcome.reason,
                            NULL};
  return om_safetensors_write(path, tensors, views, count, metadata, error);
}

double om_recording_size(const om_case *c) {
  enum { HEADER = 4096 };
  double bytes = HEADER;
  for (const om_tensor *each = c->tensors; each < c->tensors + c->tensor_count; each++)
    bytes += (each->access == (OM_READ | OM_WRITE) ? 2.0 : 1.0) * (double)om_element_count(each) *
             MAX(om_format_of(each->dtype)->size, 1);
  return bytes;
}
