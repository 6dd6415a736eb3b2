#include "base/c_locale.h"

#include "base/error.h"

locale_t cm_enter_c_locale(void) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    if (!plain) cm_fail_memory();
    return plain ? uselocale(plain) : plain;
}

void cm_leave_c_locale(locale_t before) {
    if (before) freelocale(uselocale(before));
}
