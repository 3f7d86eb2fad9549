#pragma once
#include <features.h>
#include_next <signal.h>

#define SIGCLD SIGCHLD

#ifdef _DEFAULT_SOURCE
#define SA_NOMASK SA_NODEFER
#define SA_ONESHOT SA_RESETHAND
typedef union sigval sigval_t;
typedef struct sigevent sigevent_t;
#endif
