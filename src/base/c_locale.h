/* Files have a decimal point, whatever the program's locale has. */
#ifndef CM_BASE_C_LOCALE_H
#define CM_BASE_C_LOCALE_H

#include <locale.h>

/* Between these, this thread reads and writes numbers as the C locale does. The first gives what
 * the second needs, or zero on failure, which the second accepts too. */
locale_t cm_enter_c_locale(void);
void cm_leave_c_locale(locale_t before);

#endif
