#pragma once

#include "core/examiner/errand.h"

om_status launch_errand(const om_errand &errand, const om_errand_places &places, om_message *why);
