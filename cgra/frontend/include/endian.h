/* In place of musl's, which would bring uint64_t and its kin to all who include stdlib.h. */
#pragma once
#include <bits/endian.h>

#ifdef _DEFAULT_SOURCE
#define LITTLE_ENDIAN __LITTLE_ENDIAN
#define BIG_ENDIAN __BIG_ENDIAN
#define PDP_ENDIAN __PDP_ENDIAN
#define BYTE_ORDER __BYTE_ORDER

#define htobe16(x) __bswap_16(x)
#define be16toh(x) __bswap_16(x)
#define htole16(x) ((__uint16_t)(x))
#define le16toh(x) ((__uint16_t)(x))

#define htobe32(x) __bswap_32(x)
#define be32toh(x) __bswap_32(x)
#define htole32(x) ((__uint32_t)(x))
#define le32toh(x) ((__uint32_t)(x))

#define htobe64(x) __bswap_64(x)
#define be64toh(x) __bswap_64(x)
#define htole64(x) ((__uint64_t)(x))
#define le64toh(x) ((__uint64_t)(x))
#endif
