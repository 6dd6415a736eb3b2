#include "train/numbers.h"

#include <math.h>
#include <string.h>

cm_text cm_number_text(double value, int digits) {
    cm_text local = {0}, text = {0};
    cm_append(&local, "%.*g", digits, isnan(value) ? fabs(value) : value);
    /* A locale's decimal point may take several bytes. */
    int whole = (int)strspn(local.chars, "0123456789+-einfa");
    const char *fraction = local.chars + whole + strcspn(local.chars + whole, "0123456789");
    cm_append(&text, "%.*s%s%s", whole, local.chars, *fraction ? "." : "", fraction);
    return text;
}
