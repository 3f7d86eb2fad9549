/* For __WORDSIZE, without which a program may take itself to have 32 bits. */
#pragma once
#include <features.h>
#include_next <stdint.h>
