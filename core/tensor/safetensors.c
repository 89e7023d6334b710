#include "core/tensor/safetensors.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <opmatch/elements.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/base/text.h"

/* The format's own limit. */
enum { LARGEST_HEADER = 100 * 1000 * 1000 };

static const char METADATA[] = "__metadata__";

struct om_safetensors {
  FILE *stream;
  json_t *header;
  int64_t data_at;
};

typedef struct {
  json_int_t begin, end;
  const char *dtype;
  json_t *shape;
} entry;

static bool unpack(json_t *description, entry *out) {
  return json_unpack(description, "{s:s, s:o, s:[II!]}", "dtype", &out->dtype, "shape", &out->shape,
                     "data_offsets", &out->begin, &out->end) == 0 &&
         json_is_array(out->shape) && out->begin >= 0 && out->begin <= out->end;
}

static int by_offset(const void *a, const void *b) {
  const entry *left = a, *right = b;
  if (left->begin != right->begin)
    return left->begin < right->begin ? -1 : 1;
  return (left->end > right->end) - (left->end < right->end);
}

/* The format has the tensors cover the data exactly, with no holes and no overlap. */
static bool check_entries(json_t *header, int64_t data_size, GError **error) {
  g_autoptr(GArray) entries = g_array_new(FALSE, FALSE, sizeof(entry));
  const char *name;
  json_t *description;
  json_object_foreach (header, name, description) {
    entry one;
    if (om_same(name, METADATA))
      continue;
    if (!unpack(description, &one))
      return om_fail(error, "tensor %s lacks a valid dtype, shape or data_offsets", name);
    if (one.end > data_size)
      return om_fail(error, "the file is cut short: tensor %s lies past its end", name);
    g_array_append_val(entries, one);
  }
  g_array_sort(entries, by_offset);
  int64_t covered = 0;
  for (guint i = 0; i < entries->len; i++) {
    if (g_array_index(entries, entry, i).begin != covered)
      return om_fail(error, "the file is damaged: its tensors overlap or leave a hole");
    covered = g_array_index(entries, entry, i).end;
  }
  return covered == data_size ||
         om_fail(error, "the file is damaged: it goes on past its last tensor");
}

static bool read_header(om_safetensors *file, GError **error) {
  struct stat status;
  uint64_t length;
  if (!file->stream || fstat(fileno(file->stream), &status) != 0)
    return om_fail(error, "%s", g_strerror(errno));
  if (!S_ISREG(status.st_mode))
    return om_fail(error, "not a regular file");
  if (fread(&length, sizeof length, 1, file->stream) != 1)
    return om_fail(error, "too short to be a safetensors file");
  length = GUINT64_FROM_LE(length);
  if (length > LARGEST_HEADER)
    return om_fail(error, "not a safetensors file: it does not start with the size of a header");
  g_autofree char *text = g_malloc(length + 1);
  if (fread(text, 1, length, file->stream) != length)
    return om_fail(error, "the file is cut short: it ends inside its header");

  json_error_t cause;
  file->header = json_loadb(text, length, JSON_REJECT_DUPLICATES, &cause);
  if (!json_is_object(file->header))
    return om_fail(error, "its header is damaged: %s", file->header ? "not an object" : cause.text);
  const char *key;
  json_t *value;
  json_object_foreach (json_object_get(file->header, METADATA), key, value)
    if (!json_is_string(value))
      return om_fail(error, "its metadata `%s` is not a string", key);
  file->data_at = (int64_t)(sizeof length + length);
  return check_entries(file->header, status.st_size - file->data_at, error);
}

om_safetensors *om_safetensors_open(const char *path, GError **error) {
  g_autoptr(om_safetensors) file = g_new0(om_safetensors, 1);
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* or a pipe would hold it up */
  file->stream = fd < 0 ? NULL : fdopen(fd, "rb");
  return read_header(file, error) ? g_steal_pointer(&file) : NULL;
}

void om_safetensors_free(om_safetensors *file) {
  if (file->stream)
    fclose(file->stream);
  json_decref(file->header);
  g_free(file);
}

const char *om_safetensors_metadata(const om_safetensors *file, const char *key) {
  return json_string_value(json_object_get(json_object_get(file->header, METADATA), key));
}

GStrv om_safetensors_names(const om_safetensors *file) {
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();
  const char *name;
  json_t *description;
  json_object_foreach (file->header, name, description) {
    if (!om_same(name, METADATA))
      g_strv_builder_add(names, name);
  }
  return g_strv_builder_end(names);
}

/* The format has no integers of four bits, so those take a byte each. */
static int32_t stored_type(int32_t dtype) {
  return dtype == OM_I4 ? OM_I8 : dtype == OM_U4 ? OM_U8 : dtype;
}

static char *name_of_type(int32_t dtype) {
  const om_format *format = om_format_of(stored_type(dtype));
  g_autofree char *name = g_ascii_strup(format->name, -1);
  return dtype == OM_E2M1
             ? g_strdup("F4")
             : g_strconcat(om_is_small(dtype) && om_is_float(dtype) ? "F8_" : "", name, NULL);
}

bool om_safetensors_expect(const om_safetensors *file, const char *name, const om_tensor *tensor,
                           GError **error) {
  entry found;
  if (!unpack(json_object_get(file->header, name), &found))
    return om_fail(error, "tensor %s is missing", name);
  g_autofree char *type = name_of_type(tensor->dtype);
  if (g_ascii_strcasecmp(found.dtype, type) != 0) {
    om_set_error(error, "tensor %s is %s, but the case makes it %s", name, found.dtype,
                 om_format_of(tensor->dtype)->name);
    if (om_is_small(tensor->dtype))
      om_extend_error(error, ", which is stored as %s", type);
    return false;
  }

  g_autoptr(GString) stored = g_string_new(NULL);
  g_autoptr(GString) wanted = g_string_new(NULL);
  for (size_t axis = 0; axis < json_array_size(found.shape); axis++)
    g_string_append_printf(stored, "%s%lld", axis ? "x" : "",
                           json_integer_value(json_array_get(found.shape, axis)));
  om_append_integers(wanted, tensor->dims, tensor->rank, "x");
  if (!g_string_equal(stored, wanted))
    return om_fail(error, "tensor %s has shape %s, but the case makes it %s", name,
                   stored->len ? stored->str : "()", wanted->str);
  if ((size_t)(found.end - found.begin) !=
      om_bytes_of(stored_type(tensor->dtype), om_element_count(tensor)))
    return om_fail(error, "tensor %s has %lld bytes, which does not fit its shape and type", name,
                   found.end - found.begin);
  return true;
}

/* Takes the bytes, which hold one element each. */
static void *packed(char *bytes, size_t count, const char *name, int32_t dtype, GError **error) {
  for (size_t i = 0; i < count; i++) {
    double value = om_load(stored_type(dtype), bytes, (int64_t)i);
    om_store(dtype, bytes, (int64_t)i, value);
    if (om_round(dtype, value) != value) {
      om_set_error(error,
                   "tensor %s holds %.0f, which is no %s; give each element a byte of its own",
                   name, value, om_format_of(dtype)->name);
      g_free(bytes);
      return NULL;
    }
  }
  return bytes;
}

void *om_safetensors_read(const om_safetensors *file, const char *name, int32_t dtype,
                          GError **error) {
  entry found;
  if (unpack(json_object_get(file->header, name), &found)) {
    size_t size = found.end - found.begin;
    g_autofree void *bytes = g_malloc(size + 1);
    if (fseeko(file->stream, file->data_at + found.begin, SEEK_SET) == 0 &&
        fread(bytes, 1, size, file->stream) == size)
      return stored_type(dtype) == dtype
                 ? g_steal_pointer(&bytes)
                 : packed(g_steal_pointer(&bytes), size, name, dtype, error);
  }
  om_set_error(error, "tensor %s cannot be read", name);
  return NULL;
}

static json_t *describe(const om_tensor *tensor, size_t begin, size_t end) {
  g_autofree char *dtype = name_of_type(tensor->dtype);
  json_t *shape = json_array();
  for (int axis = 0; axis < tensor->rank; axis++)
    json_array_append_new(shape, json_integer(tensor->dims[axis]));
  return json_pack("{ss so s[II]}", "dtype", dtype, "shape", shape, "data_offsets",
                   (json_int_t)begin, (json_int_t)end);
}

bool om_safetensors_write(const char *path, const om_tensor *tensors, const om_view *views,
                          int count, const char *const *metadata, GError **error) {
  json_t *notes = json_object(), *header = json_pack("{so}", METADATA, notes);
  for (; *metadata; metadata += 2) {
    g_autofree char *valid = metadata[1] ? g_utf8_make_valid(metadata[1], -1) : NULL;
    if (valid)
      json_object_set_new(notes, metadata[0], json_string(valid));
  }
  /* The widest types come first, so that every tensor is aligned. */
  g_autoptr(GString) bytes = g_string_new(NULL);
  for (int bits = 64; bits >= 4; bits /= 2)
    for (int i = 0; i < count; i++) {
      int32_t dtype = stored_type(tensors[i].dtype);
      if (om_format_of(dtype)->bits != bits)
        continue;
      size_t begin = bytes->len;
      g_string_set_size(bytes, begin + om_bytes_of(dtype, om_element_count(&tensors[i])));
      om_view dense = om_view_dense(&tensors[i], dtype, bytes->str + begin);
      om_view_copy(&dense, &views[i]);
      json_object_set_new(header, tensors[i].name, describe(&tensors[i], begin, bytes->len));
    }
  g_autofree char *text = json_dumps(header, JSON_COMPACT);
  json_decref(header);
  g_autofree char *padded =
      g_strdup_printf("%s%*s", text, (int)(-strlen(text) % sizeof(double)), "");
  uint64_t length = GUINT64_TO_LE(strlen(padded));
  g_string_prepend_len(g_string_prepend(bytes, padded), (const char *)&length, sizeof length);
  return om_write_bytes(path, bytes->str, bytes->len, error);
}
