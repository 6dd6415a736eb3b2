/* The processor time that a container allows, by Linux's control groups of either version. */
#ifndef CM_BASE_QUOTA_H
#define CM_BASE_QUOTA_H

/* In cores: the least along this process's group and its ancestors, or infinity if none is set.
 * `root` goes in front of every path, and is "" except in tests. */
double cm_cpu_quota(const char *root);

#endif
