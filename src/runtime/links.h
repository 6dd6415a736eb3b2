/* What the fusion pass knows of a graph's nodes, and the chain that some of them would make. */
#ifndef CM_RUNTIME_LINKS_H
#define CM_RUNTIME_LINKS_H

#include "ops/chain.h"
#include "runtime/target.h"
#include "trace/trace.h"

typedef enum cm_link_role {
    CM_LINK_PLAIN,
    CM_LINK_RESHAPE, /* or any view that keeps the order, which a chain sees through */
    CM_LINK_STEP,    /* of a chain */
    CM_LINK_HEAD,
} cm_link_role;

/* A step is either a root, whose value is computed once, or is computed by each chain that needs
 * it. So a root stands for a tree of steps, whose leaves are other roots, heads and plain values.
 */
typedef struct cm_link {
    cm_node *node;
    cm_link_role role;
    bool is_off_device; /* it is, or follows by steps and views alone, a node that runs elsewhere */
    cm_tensor *base;    /* of a reshape: what it and those before it were made from */

    size_t depth;    /* the heads on the longest way to it, itself included */
    int uses;        /* by steps of its own size */
    bool is_spread;  /* a step broadcasts it */
    bool is_exposed; /* something that is no step needs it */
    bool is_assigned, is_root;

    bool inlines[3]; /* for each operand: it is part of this one's tree */
    int leaf_count;
    struct cm_link *leaves[CM_CHAIN_INPUTS]; /* those that are nodes' results */
    unsigned spread_leaves;                  /* a bit for each that is broadcast */
    int readers;                             /* how often it is a leaf of a root's tree */

    struct cm_group *group; /* of a root or a head, until nothing more may join that */
    size_t time;            /* when its value is made, as a place among the graph's nodes */
} cm_link;

typedef struct cm_links {
    const cm_graph *graph;
    const cm_target *target;
    cm_link *items; /* one for each node */
    cm_map by_node;
    cm_map changing; /* the ids of the inputs of states that are assigned */
    bool has_steps;
} cm_links;

/* Finds the roles and the roots. The items last as long as the scope; free the rest either way. */
cm_status cm_links_find(cm_links *links);
void cm_links_free(cm_links *links);

/* ---- In draft.c ---- */

/* Of the node that made `x`, or NULL. */
cm_link *cm_link_of(const cm_links *links, const cm_tensor *x);
/* What a reshape was made from, or else `x`. */
cm_tensor *cm_link_base(const cm_links *links, cm_tensor *x);

/* Whether a step broadcasts its operand; and whether that is a number that a chain can hold. */
bool cm_link_spreads(const cm_link *link, int operand);
bool cm_link_has_constant(const cm_link *link, int operand, double *value);

enum { CM_MOST_MEMBERS = 8 };

/* Roots of one size, and at most one head. */
typedef struct cm_members {
    int count;
    cm_link *items[CM_MOST_MEMBERS];
} cm_members;

typedef struct cm_draft {
    cm_chain_attributes attributes;
    const cm_link *head;
    struct cm_leaf {
        cm_tensor *value;
        const cm_shape *frame; /* that it is broadcast to, or NULL */
    } inputs[CM_CHAIN_INPUTS];
    cm_link *outputs[CM_CHAIN_OUTPUTS];
    bool crosses_reshape; /* between two of its steps */
} cm_draft;

/* The chain that computes the members, if it is within the limits and the device takes it. Its
 * outputs are those members that anything else needs, or the only one. */
bool cm_draft_make(const cm_links *links, const cm_members *members, cm_draft *draft);

#endif
