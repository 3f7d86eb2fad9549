#pragma once
#include <features.h>
#include_next <fcntl.h>

#define __NEED_time_t
#define __NEED_struct_timespec
#include <bits/alltypes.h>

#define S_IFMT 0170000
#define S_IFIFO 0010000
#define S_IFCHR 0020000
#define S_IFDIR 0040000
#define S_IFBLK 0060000
#define S_IFREG 0100000
#define S_IFLNK 0120000
#define S_IFSOCK 0140000

#ifdef _DEFAULT_SOURCE
#define O_FSYNC O_SYNC
#define LOCK_SH 1
#define LOCK_EX 2
#define LOCK_NB 4
#define LOCK_UN 8
#endif
