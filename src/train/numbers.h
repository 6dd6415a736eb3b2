/* Numbers for files that must read the same everywhere. */
#ifndef CM_TRAIN_NUMBERS_H
#define CM_TRAIN_NUMBERS_H

#include "base/text.h"

/* As "%.*g" in the C locale, whatever the program's is. NaN has no sign. */
cm_text cm_number_text(double value, int digits);

#endif
