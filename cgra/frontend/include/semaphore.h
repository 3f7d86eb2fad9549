#pragma once
#include <sys/types.h>
#include_next <semaphore.h>
