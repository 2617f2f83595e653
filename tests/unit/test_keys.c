/* keys. */
#include "unit.h"
