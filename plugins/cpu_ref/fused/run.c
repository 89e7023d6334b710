/* Runs a defined op's program on the generic loops. */
#include "plugins/cpu_ref/fused/program.h"
#include "plugins/cpu_ref/kernels/kernels.h"
#include "plugins/cpu_ref/loops/lines.h"
#include "plugins/cpu_ref/loops/map.h"

typedef struct {
  const program *p;
  int64_t home_size;
} placed_program;

VECTORIZED static void fill(float *to, float value, int64_t count) {
  for (int64_t i = 0; i < count; i++)
    to[i] = value;
}

static void interpret(const turn *t) {
  const placed_program *placed = t->constants;
  const step *steps = placed->p->steps;
  const float *values[MOST_STEPS];
  float singles[MOST_STEPS];
  static const float unused = 0;
  for (int i = 0; i < placed->p->count; i++) {
    const step *s = &steps[i];
    const float *x[3];
    for (int k = 0; k < 3; k++)
      x[k] = s->inputs[k] >= 0 ? values[s->inputs[k]] : &unused;
    int64_t count = s->is_single ? 1 : t->count;
    float *y = s->is_single ? &singles[i] : t->scratch + s->home * placed->home_size;
    switch (s->kind) {
    case LOAD:
      y = t->at[s->operand];
      break;
    case STORE:
      if (x[0] != t->at[s->operand])
        memcpy(t->at[s->operand], x[0], count * sizeof(float));
      break;
    case NUMBER:
      *y = s->number;
      break;
    case FORMULA:
      if (i + 1 < placed->p->count && s[1].kind == STORE && s[1].inputs[0] == i)
        y = t->at[s[1].operand];
      s->formula(y, x, count);
      break;
    case SPREAD:
      if (steps[s->inputs[0]].kind != NUMBER)
        fill(y, *x[0], count);
      else if (t->is_first)
        fill(y, *x[0], placed->home_size);
      break;
    case SUM:
      *y = vectors->sum(x[0], t->count);
      break;
    case MAXIMUM:
      *y = vectors->largest(x[0], 1, t->count);
    }
    values[i] = y;
  }
}

static void run_program(job *j, const program *p) {
  placed_program placed = {p};
  int64_t length = p->along ? 1 : smaller(TILE_SIZE, om_element_count(p->o.tensors));
  for (int axis = 0; axis < p->o.tensors->rank; axis++)
    length *= p->along >> axis & 1 ? p->o.tensors->dims[axis] : 1;
  placed.home_size = (length + 31) / 16 * 16;
  int64_t scratch = p->homes * placed.home_size;
  if (p->along)
    run_lines(j, &(lines){p->o, p->along, interpret, &placed, scratch});
  else
    run_map(j, &(map){p->o, interpret, &placed, scratch});
}

bool run_definition(job *j) {
  return compile(j, run_program);
}
