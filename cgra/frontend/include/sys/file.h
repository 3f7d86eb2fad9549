#pragma once
#include <fcntl.h>
#include_next <sys/file.h>
