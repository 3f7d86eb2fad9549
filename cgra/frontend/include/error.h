#pragma once
#include <features.h>

__BEGIN_DECLS
void error(int, int, const char *, ...);
extern unsigned error_message_count;
__END_DECLS
