/* A way past shape rules, layouts and tasks, for an eager op so small that those would be nearly
 * all of its time. */
#ifndef CM_TRACE_SHORTCUT_H
#define CM_TRACE_SHORTCUT_H

#include "trace/op.h"

/* Of an elementwise request with concrete inputs: the same result as the long way's, or NULL if it
 * does not apply. */
typedef cm_tensor *cm_shortcut(const cm_request *request);

/* The CPU offers its own when it is opened. */
void cm_offer_shortcut(cm_shortcut *offered);

#endif
