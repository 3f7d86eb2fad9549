#pragma once
#include <features.h>
/* It defines __BYTE_ORDER, __LITTLE_ENDIAN and __BIG_ENDIAN. */
#include <bits/alltypes.h>

#define __PDP_ENDIAN 3412
#define __FLOAT_WORD_ORDER __BYTE_ORDER
#define __bswap_16(x) __builtin_bswap16(x)
#define __bswap_32(x) __builtin_bswap32(x)
#define __bswap_64(x) __builtin_bswap64(x)
