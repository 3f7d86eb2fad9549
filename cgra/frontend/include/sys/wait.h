#pragma once
#include <features.h>
#include_next <sys/wait.h>

#ifdef _DEFAULT_SOURCE
#define WAIT_ANY (-1)
#define WAIT_MYPGRP 0
#endif
