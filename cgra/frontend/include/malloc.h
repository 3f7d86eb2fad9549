#pragma once
#include <features.h>
#include <stddef.h>
#include <stdio.h>
#include_next <malloc.h>

#define M_MXFAST 1
#define M_TRIM_THRESHOLD (-1)
#define M_TOP_PAD (-2)
#define M_MMAP_THRESHOLD (-3)
#define M_MMAP_MAX (-4)
#define M_ARENA_MAX (-8)

__BEGIN_DECLS
void *reallocarray(void *, size_t, size_t);
int mallopt(int, int);
int malloc_trim(size_t);
__END_DECLS
