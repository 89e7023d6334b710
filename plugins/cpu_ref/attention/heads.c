#include "plugins/cpu_ref/attention/heads.h"

#include <math.h>
#include <opmatch/elements.h>

/* `axes` has a letter for each of the tensor's: item, head, page, row or column. */
static operand operand_of(const om_call *call, const char *name, const char *axes) {
  const om_tensor *tensor = om_tensor_named(call->problem, name);
  if (!tensor)
    return (operand){0};
  operand o = {tensor->dtype, call->data ? om_data(call, name) : NULL};
  int64_t *const strides[] = {&o.item, &o.head, &o.page, &o.row, &o.column};
  static const char letters[] = "ihprc";
  for (int axis = 0; axis < tensor->rank; axis++)
    *strides[strchr(letters, axes[axis]) - letters] =
        tensor->dims[axis] > 1 ? tensor->strides[axis] : 0;
  return o;
}

operand of_queries(const layer *l, const char *name) {
  return operand_of(l->call, name, l->ragged ? "rhc" : "ihrc");
}

operand of_keys(const layer *l, const char *name) {
  return operand_of(l->call, name, l->page_size ? "prhc" : l->ragged ? "rhc" : "ihrc");
}

layer layer_of(const om_call *call) {
  const om_problem *p = call->problem;
  const om_tensor *q = om_tensor_named(p, "q"), *k = om_tensor_named(p, "k");
  bool ragged = om_is_op(p, "attention.ragged");
  int64_t key_heads = k->dims[ragged ? k->rank - 2 : 1];
  return (layer){.call = call,
                 .ragged = ragged,
                 .causal = om_integer(p, "causal"),
                 .at_end = strcmp(om_word(p, "align"), "end") == 0,
                 .items = ragged ? om_integer(p, "batch") : q->dims[0],
                 .key_heads = key_heads,
                 .sharing = q->dims[1] / key_heads,
                 .depth = q->dims[q->rank - 1],
                 .width = om_tensor_named(p, "v")->dims[k->rank - 1],
                 .window = om_integer(p, "window"),
                 .page_size = om_tensor_named(p, "pages") ? k->dims[1] : 0,
                 .room = q->dims[2],
                 .query_lengths = om_integers(p, "query_lengths"),
                 .key_lengths = om_integers(p, "key_lengths"),
                 .scale = (float)om_real(p, "scale"),
                 .softcap = (float)om_real(p, "softcap"),
                 .mask = operand_of(call, "mask", "ihrc"),
                 .sinks = operand_of(call, "sinks", "h"),
                 .pages = operand_of(call, "pages", "p")};
}

static item with_lengths(const layer *l, item it) {
  if (it.index < l->items) {
    it.queries = l->ragged ? l->query_lengths[it.index] : l->room;
    it.keys = l->key_lengths[it.index];
  }
  return it;
}

item first_item(const layer *l) {
  return with_lengths(l, (item){0});
}

item next_item(const layer *l, item last) {
  int64_t slots = larger(l->page_size, 1);
  item next = {last.index + 1};
  if (l->ragged) {
    next.first_query = last.first_query + last.queries;
    next.first_page = last.first_page + divide_up(last.keys, slots);
  }
  return with_lengths(l, next);
}

static tile query_row(const head *h, const operand *t, int64_t row, int64_t count) {
  int64_t sharing = h->l->sharing, own_head = h->key_head * sharing + row % sharing;
  int64_t start =
      h->it.index * t->item + own_head * t->head + (h->it.first_query + row / sharing) * t->row;
  return (tile){t->dtype, t->data, start, t->column, count, .rows = 1};
}

/* From this key to the end of its page, or of the range. */
static tile key_rows(const head *h, const operand *t, range keys, int64_t count) {
  const layer *l = h->l;
  int64_t start = (h->it.first_page + keys.first) * t->row, rows = keys.end - keys.first;
  if (l->page_size) {
    const int32_t *pages = l->pages.data;
    int64_t slot = keys.first % l->page_size;
    start = pages[(h->it.first_page + keys.first / l->page_size) * l->pages.page] * t->page +
            slot * t->row;
    rows = smaller(rows, l->page_size - slot);
  }
  start += h->it.index * t->item + h->key_head * t->head;
  return (tile){t->dtype, t->data, start, t->column, count, t->row, rows};
}

void store_query(const head *h, const operand *tensor, int64_t row, const float *from,
                 int64_t count) {
  vectors->store((tile[]){query_row(h, tensor, row, count)}, from, 0);
}

void store_key(const head *h, const operand *tensor, int64_t key, const float *from,
               int64_t count) {
  vectors->store((tile[]){key_rows(h, tensor, (range){key, key + 1}, count)}, from, 0);
}

matrix load_queries(const head *h, const operand *tensor, range rows, float *to, int64_t columns) {
  for (int64_t row = rows.first; row < rows.end; row++)
    vectors->load(to + (row - rows.first) * columns, 0,
                  (tile[]){query_row(h, tensor, row, columns)});
  return (matrix){to, rows.end - rows.first, columns, columns, 1};
}

matrix load_keys(const head *h, const operand *tensor, range keys, float *to, int64_t columns) {
  for (range rest = keys; rest.first < rest.end;) {
    tile some = key_rows(h, tensor, rest, columns);
    vectors->load(to + (rest.first - keys.first) * columns, columns, &some);
    rest.first += some.rows;
  }
  return (matrix){to, keys.end - keys.first, columns, columns, 1};
}

static int64_t within(int64_t place, range limits) {
  return larger(limits.first, smaller(place, limits.end));
}

range keys_seen(const head *h, range rows) {
  const layer *l = h->l;
  range all = {0, h->it.keys};
  if (!l->causal)
    return all;
  int64_t shift = 1 + (l->at_end ? h->it.keys - h->it.queries : 0);
  return (range){l->window ? within(rows.first / l->sharing + shift - l->window, all) : 0,
                 within((rows.end - 1) / l->sharing + shift, all)};
}

VECTORIZED void score_row(const head *h, int64_t row, range keys, float *products, float *slopes) {
  const layer *l = h->l;
  int64_t count = keys.end - keys.first;
  float scale = l->scale, cap = l->softcap, mask[KEY_BLOCK];
  for (int64_t j = 0; j < count; j++) /* not in the product, which BLAS skips at a scale of 0 */
    products[j] *= scale;
  for (int64_t j = 0; slopes && j < count; j++)
    slopes[j] = scale;
  if (cap != 0) {
    for (int64_t j = 0; j < count; j++)
      products[j] /= cap;
    vectors->apply(TANH, products, products, count);
    for (int64_t j = 0; slopes && j < count; j++)
      slopes[j] *= 1 - products[j] * products[j];
    for (int64_t j = 0; j < count; j++)
      products[j] *= cap;
  }
  if (l->mask.data) {
    tile from = query_row(h, &l->mask, row, count);
    from.start += keys.first * from.step;
    vectors->load(mask, 0, &from);
    for (int64_t j = 0; j < count; j++)
      products[j] += mask[j];
  }
  range seen = keys_seen(h, (range){row, row + 1});
  for (int64_t j = keys.first; j < within(seen.first, keys); j++)
    products[j - keys.first] = -INFINITY;
  for (int64_t j = within(seen.end, keys); j < keys.end; j++)
    products[j - keys.first] = -INFINITY;
}
