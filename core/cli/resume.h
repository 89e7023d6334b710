/* What a run that --resume continues has already done. With no --resume, that is nothing. */
#pragma once

#include "core/case/suite.h"
#include "core/cli/command.h"
#include "core/results/reader.h"

typedef struct om_resumed om_resumed;

/* Gives the options the earlier run's seed. */
om_resumed *om_resumed_new(om_options *options, GError **error);
void om_resumed_free(om_resumed *resumed);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(om_resumed, om_resumed_free)

/* NULL if there is no run to continue. */
const om_stored *om_resumed_file(const om_resumed *resumed);

/* The om_result that it has for the case, or NULL. */
GPtrArray *om_resumed_results(const om_resumed *resumed, const om_entry *entry, bool recorded);

/* The last case of a run that was cut off may lack some of its results, and so is not done. */
bool om_resumed_is_done(const om_resumed *resumed, const om_entry *entry, bool recorded);
