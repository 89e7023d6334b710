#include "core/runner/inputs.h"

#include "core/case/case.h"

static om_view new_view(const om_tensor *tensor, GPtrArray *buffers) {
  g_ptr_array_add(buffers, g_malloc(om_tensor_bytes(tensor) + 1));
  return om_view_of(tensor, buffers->pdata[buffers->len - 1]);
}

/* `part` is the case of the probe's period, and `inputs` are its. */
static void make_backward_inputs(om_oracle *oracle, const om_case *c, const om_case *part,
                                 const om_probe *probe, int turn, uint64_t seed,
                                 const om_view *inputs) {
  g_autoptr(om_case) whole = om_case_forward(c);
  om_tile period = om_tile_carried(c, &probe->period, whole);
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
  om_probe_draw(probe->on_forward ? &usual : probe, turn, part, seed, for_backward);
  om_probe_draw(probe->on_forward ? probe : &usual, turn, &forward, seed, for_forward);
  om_oracle_begin(oracle, &forward, reads, OM_RANDOM_INPUTS);
  om_oracle_store(oracle, writes);
}

void om_make_inputs(om_oracle *oracle, const om_case *c, const om_probe *probe, int turn,
                    uint64_t seed, const om_view *inputs) {
  bool periodic = !om_tile_is_whole(c, &probe->period);
  om_case part = om_tile_case(c, &probe->period);
  g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func(g_free);
  om_view drawn[OM_MAX_TENSORS] = {0};
  for (int i = 0; i < c->tensor_count; i++) {
    om_tensor tensor = part.tensors[i];
    for (int axis = 0; axis < tensor.rank; axis++)
      tensor.strides[axis] *= c->tensors[i].strides[axis] != 0;
    if (tensor.access & OM_READ)
      drawn[i] = periodic ? new_view(&tensor, buffers) : inputs[i];
  }
  if (!c->op->forward)
    om_probe_draw(probe, turn, &part, seed, drawn);
  else
    make_backward_inputs(oracle, c, &part, probe, turn, seed, drawn);

  for (int i = 0; periodic && i < c->tensor_count; i++)
    if (drawn[i].data) {
      om_view from = om_view_by_axes(&part, i, &drawn[i]), all = om_view_by_axes(c, i, &inputs[i]);
      om_view to = om_tile_within(c, &probe->period, i, &inputs[i]);
      om_view_copy(&to, &from);
      om_view_repeat(&all, probe->period.count);
    }
}
