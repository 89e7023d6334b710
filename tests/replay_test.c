/* Recordings: PyTorch's answers pass, tampered ones fail, and damaged files are refused. */
#include <math.h>

#include "tests/support/support.h"

TEST(every_vector_passes_as_stored_and_on_each_backend) {
  g_autoptr(GDir) folder = g_dir_open("tests/vectors", 0, NULL);
  int files = 0;
  while (g_dir_read_name(folder))
    files++;
  g_assert_cmpint(files, >=, 107);
  g_auto(ran) r = judged("replay -b 'cpu_ref,algo=*' -b onednn tests/vectors/*");
  size_t i;
  json_t *result;
  json_array_foreach (r.results, i, result) /* docs/found.md has oneDNN's fault with zero points */
    if (!g_str_equal(field(result, "verdict"), "pass") &&
        !g_str_equal(field(result, "verdict"), "unsupported")) {
      g_assert_cmpstr(field(result, "backend"), ==, "onednn");
      assert_contains(field(result, "file"), "quantize-channels");
    }
  g_assert_cmpint(count_verdicts(&r, "stored", "pass"), ==, files);
  g_assert_cmpint(count_verdicts(&r, "cpu_ref", "unsupported"), ==, 0);
  g_assert_cmpint(count_verdicts(&r, "onednn", "pass"), >=, 5);
  assert_contains(field(result_with(&r, "backend", "stored"), "file"), "tests/vectors/");
}

#define TENSOR(name, shape, begin, end)                                                            \
  ",\"" name "\":{\"dtype\":\"F32\",\"shape\":[" shape "],\"data_offsets\":[" #begin "," #end "]}"
#define INPUTS TENSOR("a", "1,2", 0, 8) TENSOR("b", "2,1", 8, 16)
#define OUTPUT TENSOR("out.c", "1,1", 16, 20)
#define CASE "\"case\":\"gemm a=1x2 b=2x1\""

/* Returns the arguments that replay the file. */
static const char *recording(const char *metadata, const char *tensors, const float *values,
                             int count) {
  g_autofree char *header = g_strdup_printf("{\"__metadata__\":{%s}%s}", metadata, tensors);
  guint64 size = GUINT64_TO_LE(strlen(header));
  g_autoptr(GString) file = g_string_new_len((const char *)&size, sizeof size);
  g_string_append_len(g_string_append(file, header), (const char *)values,
                      (gssize)(count * sizeof *values));
  g_autofree char *words =
      g_strconcat("replay -b cpu_ref ", write_bytes("one.safetensors", file->str, file->len), NULL);
  return g_intern_string(words);
}

static const float right[] = {1, 2, 3, 4, 11, 0};

TEST(a_stored_output_gets_a_verdict_of_its_own) {
  g_auto(ran) r = judged("%s", recording(CASE, INPUTS OUTPUT, (float[]){1, 2, 3, 4, 11.001F}, 5));
  assert_status(r, 1);
  assert_contains(field(result_with(&r, "backend", "stored"), "reason"), "c[0,0] is 11.00");
  g_assert_cmpint(count_verdicts(&r, "cpu_ref", "pass"), ==, 2);
  g_auto(ran) again = shell("%s", field(result_with(&r, "backend", "stored"), "repeat"));
  assert_status(again, 1);
}

TEST(declarations_in_the_file_apply_to_its_outputs) {
  g_auto(ran) r = judged("%s", recording(CASE ",\"declares\":\"TF32, nondeterministic\"",
                                         INPUTS OUTPUT, (float[]){1, 2, 3, 4, 11.001F}, 5));
  assert_status(r, 0);
  assert_contains(r.out, "declares tf32, nondeterministic");
}

static void expect_stored(const char *verdict, const char *metadata, const char *tensors,
                          const float *values, int count) {
  g_auto(ran) r = judged("%s", recording(metadata, tensors, values, count));
  g_assert_cmpint(count_verdicts(&r, "stored", verdict), ==, 1);
}

TEST(a_long_recorded_sum_may_be_off_only_as_far_as_it_declares) {
  if (skipped_as_slow())
    return;
  enum { TERMS = 4000000 };
  const char *tensors =
      TENSOR("x", "4000000", 0, 16000000) TENSOR("out.y", "1", 16000000, 16000004);
#define LONG_SUM "\"case\":\"reduce x=4000000 fn=sum\""
  g_autofree float *values = g_new(float, TERMS + 1);
  float in_a_row = 0;
  for (int i = 0; i < TERMS; i++)
    in_a_row += values[i] = 0.1F;
  values[TERMS] = 400000;
  expect_stored("pass", LONG_SUM, tensors, values, TERMS + 1);
  values[TERMS] = 320000;
  expect_stored("wrong", LONG_SUM, tensors, values, TERMS + 1);
  values[TERMS] = in_a_row;
  expect_stored("wrong", LONG_SUM, tensors, values, TERMS + 1);
  expect_stored("pass", LONG_SUM ",\"declares\":\"long_sums=4e6\"", tensors, values, TERMS + 1);
}

TEST(one_pass_variance_shows_in_a_long_recorded_norm) {
  enum { LENGTH = 100000, RSTD = 3 * LENGTH };
  const char *tensors = TENSOR("x", "1,100000", 0, 400000) TENSOR("scale", "100000", 400000, 800000)
      TENSOR("shift", "100000", 800000, 1200000) TENSOR("out.rstd", "1,1", 1200000, 1200004);
  const char *metadata = "\"case\":\"layernorm.fwd x=1x100000 eps=0\"";
  g_autofree float *values = g_new0(float, RSTD + 1);
  double sum = 0, squares = 0;
  for (int i = 0; i < LENGTH; i++) {
    sum += values[i] = 1000 + 1.1F * sinf((float)i);
    squares += (double)values[i] * values[i];
  }
  double mean = sum / LENGTH;
  values[RSTD] = (float)(1 / sqrt(squares / LENGTH - mean * mean));
  expect_stored("pass", metadata, tensors, values, RSTD + 1);
  values[RSTD] = 1 / sqrtf((float)(squares / LENGTH) - (float)mean * (float)mean);
  expect_stored("wrong", metadata, tensors, values, RSTD + 1);
}

TEST(a_nan_passes_only_where_one_belongs) {
  g_auto(ran) stray = judged("%s", recording(CASE, INPUTS OUTPUT, (float[]){1, 2, 3, 4, NAN}, 5));
  g_assert_cmpint(count_verdicts(&stray, "stored", "wrong"), ==, 1);
  g_auto(ran) due = judged("%s", recording(CASE, INPUTS OUTPUT, (float[]){1, NAN, 3, 4, NAN}, 5));
  assert_status(due, 0);
}

TEST(outputs_that_are_left_out_are_not_judged) {
  g_auto(ran) r = judged("%s", recording(CASE, INPUTS, right, 4));
  assert_status(r, 0);
  assert_lacks(r.out, "stored");
}

TEST(a_file_that_does_not_fit_its_case_is_refused) {
  assert_refused(recording("", INPUTS, right, 4), "one.safetensors: its metadata has no `case`");
  assert_refused(recording("\"case\":\"gem a=1x2\"", INPUTS, right, 4), "did you mean gemm?");
  assert_refused(recording("\"case\":\"gemm a=2x1 b=1x2\"", INPUTS, right, 4),
                 "tensor a has shape 1x2, but the case makes it 2x1");
  assert_refused(recording("\"case\":\"gemm a=1x2 b=2x1 dtype=f16\"", INPUTS, right, 4), "is F32");
  assert_refused(recording(CASE, TENSOR("a", "1,2", 0, 8), right, 2), "tensor b is missing");
  assert_refused(recording(CASE, INPUTS TENSOR("out.y", "1,1", 16, 20), right, 5), "tensor out.y");
  assert_refused(recording(CASE, INPUTS TENSOR("c", "1,1", 16, 20), right, 5), "tensor c is no");
  assert_refused(recording(CASE ",\"declares\":\"fast\"", INPUTS, right, 4),
                 "no declaration 'fast'");
  assert_refused(recording("\"case\":\"gemm a=1x2 b=2x1 a.strides=0,0\"", INPUTS, right, 4),
                 "hold different values");
}

TEST(a_damaged_file_is_refused) {
  assert_refused(recording(CASE, INPUTS OUTPUT, right, 4), "cut short");
  assert_refused(recording(CASE, INPUTS OUTPUT, right, 6), "goes on past its last tensor");
  assert_refused(recording(CASE, INPUTS TENSOR("out.c", "1,1", 12, 16), right, 4), "overlap");
  assert_refused(recording(CASE, INPUTS TENSOR("out.c", "1,1", 16, 24), right, 6), "has 8 bytes");
  assert_refused(recording(CASE, INPUTS TENSOR("out.c", "1,1", 20, 16), right, 5), "lacks a valid");
  assert_refused(recording(CASE, INPUTS ",", right, 4), "header is damaged");
  assert_refused("replay /etc/passwd", "not a safetensors file");
  assert_refused("replay /dev/null", "not a regular file");
  assert_refused("replay tests/vectors/gemm-000.safetensors missing", "missing: No such file");
}

TEST(a_file_cut_anywhere_is_refused) {
  g_autofree char *bytes = NULL;
  size_t size;
  g_assert_true(g_file_get_contents("tests/vectors/gemm-000.safetensors", &bytes, &size, NULL));
  for (size_t length = 0; length < size; length += 53) {
    g_autofree char *words = g_strconcat("replay ", write_bytes("cut", bytes, length), NULL);
    assert_refused(words, "short");
  }
}

/* Replays a vector in which a tensor's first bytes, or else some text of the header, are changed.
 */
static void expect_refusal(const char *vector, const char *tensor, const void *bytes, size_t count,
                           const char *part) {
  g_autofree char *path = g_strdup_printf("tests/vectors/%s.safetensors", vector), *file = NULL;
  size_t size;
  guint64 header_size;
  g_assert_true(g_file_get_contents(path, &file, &size, NULL));
  memcpy(&header_size, file, sizeof header_size);
  json_t *header = json_loadb(file + 8, header_size, 0, NULL);
  json_t *begin =
      json_array_get(json_object_get(json_object_get(header, tensor), "data_offsets"), 0);
  memcpy(begin ? file + 8 + header_size + json_integer_value(begin) : strstr(file + 8, tensor),
         bytes, count);
  json_decref(header);
  g_autofree char *words = g_strconcat("replay tests/vectors/gemm-000.safetensors ",
                                       write_bytes("changed", file, size), NULL);
  assert_refused(words, part);
}

TEST(bad_indices_and_labels_never_reach_a_backend) {
  expect_refusal("gather-056", "indices", &(int64_t){7}, 8,
                 "indices[0,0,0] is 7, and must be from 0 to 6");
  expect_refusal("scatter_add-057", "indices", &(int64_t){-1}, 8, "indices[0,0,0] is -1");
  expect_refusal("maxpool.bwd-024", "indices", &(int64_t){INT64_MAX}, 8, "must be from 0 to 55");
  expect_refusal("maxunpool.fwd-028", "indices", (int64_t[]){5, 5}, 16, "is 5 again");
  expect_refusal("cross_entropy-063", "target", &(int64_t){7}, 8,
                 "target[0] is 7, and must be from 0 to 6, or else -100");
  expect_refusal("ctc-059", "targets", &(int32_t){4}, 4,
                 "targets[0] is 4, and must be from 0 to 4, but not 4");
  expect_refusal("ctc-058", "=4,1,5", "=4,2,5", 6, "makes it 11 (as many labels as target_lengths");
  expect_refusal("ctc-059", "=9,5,12", "=9,5,13", 7, "input_lengths has 13");
}
