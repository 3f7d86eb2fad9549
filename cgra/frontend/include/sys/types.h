#pragma once
#include <features.h>
#include_next <sys/types.h>

#ifdef _DEFAULT_SOURCE
typedef int daddr_t;
#ifndef _GNU_SOURCE /* with which fcntl.h has a macro of this name */
typedef off_t loff_t;
#elif !defined loff_t
#define loff_t off_t
#endif
#endif
