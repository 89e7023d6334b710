#include "core/worker/examiner.h"

#include <dlfcn.h>
#include <opmatch/elements.h>
#include <stdlib.h>

om_status om_examiner_reduce(om_examiner *examiner, const om_errand *errand, const void *tensor,
                             void *tray, om_message *why) {
  const om_backend *b = examiner->backend;
  char *own_tray = examiner->desk + OM_TRAY;
  om_errand_places places = {tensor, (double *)own_tray, (uint64_t *)examiner->desk, own_tray};
  size_t cells = om_errand_cells(errand);
  om_status status = b->device->fill(b->state, places.cells, 0, cells * sizeof(uint64_t), why);
  if (status == OM_OK && errand->weight_count)
    status =
        b->device->upload(b->state, own_tray, tray, errand->weight_count * sizeof(double), why);
  if (status == OM_OK)
    status = examiner->examine(errand, &places, why);
  if (status != OM_OK)
    return status;
  return errand->kind == OM_LEAST || errand->kind == OM_MOST
             ? b->device->download(b->state, tray, places.result,
                                   cells * om_format_of(errand->dtype)->size, why)
             : b->device->download(b->state, tray, places.cells, cells * sizeof(uint64_t), why);
}

om_status om_examiner_digest(om_examiner *examiner, const void *bytes, uint64_t size,
                             uint32_t *digest, om_message *why) {
  om_errand errand = om_errand_on_words(OM_DIGEST, size);
  uint64_t cell = 0;
  om_status status = om_examiner_reduce(examiner, &errand, bytes, &cell, why);
  *digest = (uint32_t)cell;
  return status;
}

om_status om_examiner_copy(om_examiner *examiner, void *to, const void *from, uint64_t size,
                           om_message *why) {
  om_errand errand = om_errand_on_words(OM_COPY, size);
  return examiner->examine(&errand, &(om_errand_places){from, .result = to}, why);
}

enum { ROWS = 300, COLUMNS = 12, SAMPLE_BYTES = sizeof(float[ROWS][COLUMNS]) };

/* A broken examiner could pass a wrong backend. So it first reduces the columns of a copy of a
 * small matrix, in every way, and must agree with the host. */
static bool passes_test(om_examiner *examiner) {
  float matrix[ROWS][COLUMNS], least[COLUMNS], most[COLUMNS], ends[2][COLUMNS];
  double tray[ROWS], folded[COLUMNS] = {0};
  uint32_t digest = 0, found;
  for (uint32_t i = 0; i < ROWS * COLUMNS; i++) {
    uint32_t row = i / COLUMNS, column = i % COLUMNS, word;
    float value = matrix[row][column] = (float)(om_digest_word(1, i) % 9999) - 5000;
    least[column] = row && least[column] < value ? least[column] : value;
    most[column] = row && most[column] > value ? most[column] : value;
    tray[row] = row + 1;
    folded[column] += tray[row] * value;
    memcpy(&word, &value, sizeof word);
    digest += om_digest_word(word, i);
  }
  const om_backend *b = examiner->backend;
  char *first = examiner->desk + OM_TRAY / 4, *second = examiner->desk + OM_TRAY / 2;
  om_message why;
  bool ok = b->device->upload(b->state, first, matrix, SAMPLE_BYTES, &why) == OM_OK &&
            om_examiner_copy(examiner, second, first, SAMPLE_BYTES, &why) == OM_OK &&
            om_examiner_digest(examiner, second, SAMPLE_BYTES, &found, &why) == OM_OK &&
            found == digest;
  om_errand errand = {
      OM_LEAST, OM_F32, 2, {{COLUMNS, 1, COLUMNS, COLUMNS, -1}, {ROWS, COLUMNS, 1, 1, -1}}};
  for (int end = 0; ok && end < 2; end++, errand.kind = OM_MOST)
    ok = om_examiner_reduce(examiner, &errand, second, ends[end], &why) == OM_OK;
  errand.kind = OM_FOLD;
  errand.axes[1].first_weight = 0;
  errand.weight_count = ROWS;
  ok = ok && om_examiner_reduce(examiner, &errand, second, tray, &why) == OM_OK;
  for (int i = 0; ok && i < COLUMNS; i++)
    ok = ends[0][i] == least[i] && ends[1][i] == most[i] && tray[i] == folded[i];
  return ok;
}

static om_examine_function *load(void) {
  const char *path = getenv(OM_EXAMINER_VARIABLE);
  // NOLINTNEXTLINE(clang-analyzer-optin.taint.GenericTaint): the user names plugins too
  void *module = path && *path ? dlopen(path, RTLD_NOW) : NULL;
  return module ? (om_examine_function *)dlsym(module, "opmatch_examine") : NULL;
}

bool om_examiner_ready(om_examiner *examiner) {
  if (examiner->sought)
    return examiner->examine;
  const om_backend *b = examiner->backend;
  void *desk = NULL;
  examiner->sought = true;
  examiner->examine = load();
  if (examiner->examine &&
      b->device->allocate(b->state, 2 * (size_t)OM_TRAY, &desk, &(om_message){""}) == OM_OK)
    examiner->desk = desk;
  if (!examiner->desk || !passes_test(examiner))
    om_examiner_free(examiner);
  return examiner->examine;
}

void om_examiner_free(om_examiner *examiner) {
  if (examiner->desk)
    examiner->backend->device->free(examiner->backend->state, examiner->desk);
  examiner->desk = NULL;
  examiner->examine = NULL;
}
