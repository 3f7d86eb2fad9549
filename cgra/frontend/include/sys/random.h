#pragma once
#include <sys/types.h>
#include_next <sys/random.h>
