#include "core/case/resize.h"

#include "core/case/axes.h"
#include "core/case/draft.h"
#include "core/case/tile.h"

bool om_case_resize(om_case **c, int axis, int64_t extent) {
  om_draft draft = om_draft_of(*c);
  om_tile sizes = om_tile_whole(*c);
  sizes.count[axis] = extent;
  for (int i = 0; i < (*c)->tensor_count; i++) {
    const char *key = (*c)->rules[i]->shaped_by;
    if (!key || !((*c)->axes_of[i].set >> axis & 1))
      continue;
    om_draft_setting *shape = om_draft_setting_for(&draft, key);
    shape->count = (*c)->tensors[i].rank;
    memcpy(shape->numbers, om_tile_tensor(*c, &sizes, i).dims, sizeof(int64_t[OM_MAX_RANK]));
  }
  g_autoptr(om_case) resized = om_draft_resolve(&draft);
  /* A list may have a value for each place along that axis. */
  for (om_draft_setting *s = draft.settings; !resized && s < draft.settings + draft.count; s++)
    if (s->rule && s->rule->kind == OM_LIST_KEY && s->count == (*c)->axes[axis].extent)
      s->count = 1;
  resized = resized ? resized : om_draft_resolve(&draft);
  if (!resized || resized->axis_count != (*c)->axis_count || resized->axes[axis].extent != extent)
    return false;
  om_case_free(*c);
  *c = g_steal_pointer(&resized);
  return true;
}

void om_case_shorten(om_case **c, om_axis_set axes, int64_t extent) {
  /* Twice, since one axis may hold another up, as a kernel's size does an image's. */
  for (int pass = 0; pass < 2; pass++)
    for (int axis = 0; axis < (*c)->axis_count; axis++)
      for (int64_t size = extent;
           axes >> axis & 1 && size < (*c)->axes[axis].extent && !om_case_resize(c, axis, size);)
        size *= 2;
}
