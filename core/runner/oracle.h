/* The reference's answers for one set of inputs, computed a tile at a time so that memory stays
 * bounded, and kept for the next algorithm that asks. */
#pragma once

#include "core/judge/fold.h"
#include "core/probe/probe.h"

typedef struct om_oracle om_oracle;

/* Dense doubles for the tile's share of each output that was wanted. They last until the next
 * question. */
typedef struct om_answer {
  const double *values[OM_MAX_TENSORS], *errors[OM_MAX_TENSORS];
  double *spare; /* room for any one of the outputs */
} om_answer;

om_oracle *om_oracle_new(void);
void om_oracle_free(om_oracle *oracle);

/* The most bytes that it needs for this case. */
double om_oracle_footprint(const om_case *c);

/* Forgets all answers. The case and the views, which hold the probe's inputs, must last until the
 * next call. */
void om_oracle_begin(om_oracle *oracle, const om_case *c, const om_view *inputs,
                     const om_probe *probe);

/* A format with fewer bits, to which a backend may have taken its inputs. */
typedef struct om_narrowing {
  int precision, max_exponent;
  enum { OM_TIES_TO_EVEN, OM_TIES_AWAY, OM_TOWARD_ZERO } rounding;
} om_narrowing;

/* `outputs` has a bit for each that is wanted: om_summing_outputs, or others, but not both.
 * The inputs are narrowed first, unless `narrowing` is NULL. It must outlive them. */
om_answer om_oracle_ask(om_oracle *oracle, const om_tile *tile, unsigned outputs,
                        const om_declarations *declared, const om_narrowing *narrowing);

/* Within one set of inputs, a tile must always be folded with the same weights. */
om_answer om_oracle_ask_folded(om_oracle *oracle, const om_fold *fold);

/* Stores all of the case's answers in those of the views that have data. */
void om_oracle_store(om_oracle *oracle, const om_view *outputs);

/* A tile of one input, as dense doubles, which the caller frees. */
double *om_oracle_input(const om_oracle *oracle, const om_tile *tile, int index);
