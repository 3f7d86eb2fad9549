#pragma once
#include <features.h>
#include_next <sys/stat.h>

#ifdef _DEFAULT_SOURCE
#define ACCESSPERMS 0777
#define ALLPERMS 07777
#define DEFFILEMODE 0666
#define S_BLKSIZE 512
#endif
