#pragma once
#include <features.h>
#include <signal.h>
#include <stddef.h>
#include <sys/types.h>
#include_next <sys/param.h>

#define EXEC_PAGESIZE 4096
#define HZ 100
