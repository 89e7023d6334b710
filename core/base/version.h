/* The release that this is. CHANGELOG.md says what each one changed. */
#pragma once

#define OM_VERSION "0.2.0"
