/* What a run did to the stage, apart from whether its values are right. */
#pragma once

#include "core/proxy/stage.h"

/* Says what the plan's run of the job changed that it must not have, or returns NULL. The caller
 * frees it. */
char *om_stage_inspect(const om_stage *stage, const om_plan *plan, const om_job *job);

/* Of the outputs that the plan has left, wherever they are. */
bool om_stage_digest(const om_stage *stage, om_plan *plan, uint32_t *digest, om_outcome *outcome);

/* Copies the outputs' bytes; and after a repeat, gives the first element that differs or NULL. */
void om_stage_keep_outputs(const om_stage *stage);
char *om_stage_compare_outputs(const om_stage *stage);
