#include "core/runner/inputs.h"

#include "core/base/random.h"
#include "core/case/case.h"
#include "core/probe/grids.h"
#include "core/probe/samples.h"

static om_view new_view(const om_tensor *tensor, GPtrArray *buffers) {
  g_ptr_array_add(buffers, g_malloc(om_tensor_bytes(tensor) + 1));
  return om_view_of(tensor, buffers->pdata[buffers->len - 1]);
}

typedef struct {
  om_oracle *oracle;
  const om_case *c;
  const om_probe *probe;
  int turn;
  const om_view *inputs;
} making;

/* `inputs` are those of the tile's case. */
static void make_backward_inputs(const making *m, const om_tile *tile, uint64_t seed,
                                 const om_view *inputs) {
  const om_case *c = m->c, part = om_tile_case(c, tile);
  const om_probe *probe = m->probe;
  g_autoptr(om_case) whole = om_case_forward(c);
  om_tile period = om_tile_carried(c, tile, whole);
  om_case forward = om_tile_case(whole, &period);
  g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
  /* An input of both is drawn for the one that the probe aims at. */
  om_view reads[OM_MAX_TENSORS] = {0}, writes[OM_MAX_TENSORS] = {0};
  om_view for_forward[OM_MAX_TENSORS] = {0}, for_backward[OM_MAX_TENSORS];
  memcpy(for_backward, inputs, sizeof for_backward);
  for (int i = 0; i < forward.tensor_count; i++) {
    int twin = om_case_tensor(c, forward.tensors[i].name);
    bool is_read = forward.tensors[i].access & OM_READ;
    if (twin >= 0)
      (is_read ? reads : writes)[i] = inputs[twin];
    else if (is_read)
      reads[i] = new_view(&forward.tensors[i], buffers);
    if (twin >= 0 && (!is_read || probe->on_forward))
      for_backward[twin].data = NULL;
    if (twin < 0 || probe->on_forward)
      for_forward[i] = reads[i];
  }
  om_probe usual = om_usual_probe(probe->on_forward ? c : whole, "");
  usual.narrow = probe->narrow;
  om_probe_draw(probe->on_forward ? &usual : probe, m->turn, &part, seed, for_backward);
  om_probe_draw(probe->on_forward ? probe : &usual, m->turn, &forward, seed, for_forward);
  om_oracle_begin(m->oracle, &forward, reads, &(om_probe){.period = om_tile_whole(&forward)});
  om_oracle_store(m->oracle, writes);
}

/* Draws the tile's share of these inputs. */
static void draw_tile(const making *m, const om_tile *tile, unsigned inputs, uint64_t seed) {
  const om_case *c = m->c, part = om_tile_case(c, tile);
  bool whole = om_tile_is_whole(c, tile);
  g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
  om_view drawn[OM_MAX_TENSORS] = {0};
  for (int i = 0; i < c->tensor_count; i++) {
    om_tensor tensor = part.tensors[i];
    for (int axis = 0; axis < tensor.rank; axis++)
      tensor.strides[axis] *= c->tensors[i].strides[axis] != 0;
    if (tensor.access & OM_READ && inputs >> i & 1 && !om_is_grid(c->rules[i]))
      drawn[i] = whole ? m->inputs[i] : new_view(&tensor, buffers);
  }
  if (c->op->forward && inputs != m->probe->foreground)
    make_backward_inputs(m, tile, seed, drawn);
  else
    om_probe_draw(m->probe, m->turn, &part, seed, drawn);

  for (int i = 0; !whole && i < c->tensor_count; i++)
    if (drawn[i].data) {
      om_view from = om_view_by_axes(&part, i, &drawn[i]),
              to = om_tile_within(c, tile, i, &m->inputs[i]);
      om_view_copy(&to, &from);
    }
}

static void draw_periods(const making *m, const om_tile *period, unsigned inputs, uint64_t seed) {
  draw_tile(m, period, inputs, seed);
  for (int i = 0; i < m->c->tensor_count; i++)
    if (m->c->tensors[i].access & OM_READ && inputs >> i & 1) {
      om_view all = om_view_by_axes(m->c, i, &m->inputs[i]);
      om_view_repeat(&all, period->count);
    }
}

void om_make_inputs(om_oracle *oracle, const om_case *c, const om_probe *probe, int turn,
                    uint64_t seed, const om_view *inputs) {
  making m = {oracle, c, probe, turn, inputs};
  bool has_backdrop = probe->foreground || probe->redraws_samples;
  draw_periods(&m, has_backdrop ? &probe->backdrop : &probe->period, ~probe->foreground, seed);
  if (probe->foreground)
    draw_periods(&m, &probe->period, probe->foreground, seed);
  om_tile samples[OM_SAMPLES];
  for (int i = 0, count = probe->redraws_samples ? om_samples(c, probe, seed, samples) : 0;
       i < count; i++)
    draw_tile(&m, &samples[i], ~0U, om_random(seed, i));
  om_draw_grids(probe, c, seed, inputs);
  if (c->op->arrange)
    c->op->arrange(c, seed, inputs);
}
