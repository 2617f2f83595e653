/* dial. */
#include "unit.h"
