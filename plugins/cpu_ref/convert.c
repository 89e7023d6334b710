#include "plugins/cpu_ref/convert.h"

#include "plugins/cpu_ref/algorithm.h"

int64_t span_of(const om_tensor *tensor) {
  int64_t count = om_element_count(tensor);
  return count ? om_element_offset(tensor, count - 1) + 1 : 0;
}

void convert(const om_tensor *to, void *to_data, const om_tensor *from, const void *from_data) {
  int64_t count = om_element_count(to);
  if (span_of(to) <= count && memcmp(to->strides, from->strides, sizeof to->strides) == 0) {
    count = span_of(to);
#pragma omp parallel for
    for (int64_t i = 0; i < count; i++)
      om_store(to->dtype, to_data, i, om_load(from->dtype, from_data, i));
    return;
  }
  int last = to->rank - 1;
#pragma omp parallel for
  for (int64_t row = 0; row < count; row += larger(to->dims[last], 1)) {
    int64_t to_start = om_element_offset(to, row), from_start = om_element_offset(from, row);
    for (int64_t i = 0; i < to->dims[last]; i++)
      om_store(to->dtype, to_data, to_start + i * to->strides[last],
               om_load(from->dtype, from_data, from_start + i * from->strides[last]));
  }
}
