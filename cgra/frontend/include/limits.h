#pragma once
#include <features.h>

#pragma push_macro("ARG_MAX")
#pragma push_macro("LONG_BIT")
#pragma push_macro("WORD_BIT")
#include_next <limits.h>
#pragma pop_macro("ARG_MAX")
#ifndef _XOPEN_SOURCE
#pragma pop_macro("LONG_BIT")
#pragma pop_macro("WORD_BIT")
#endif
