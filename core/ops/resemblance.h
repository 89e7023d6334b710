/* Guessing which op was meant by a name that is none. */
#pragma once

/* An op's name, and perhaps a key, as in "act.fwd fn=relu". NULL if nothing is close. The caller
 * frees it. */
char *om_op_meant_by(const char *typed);
