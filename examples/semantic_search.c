/* Finds the sentences that come closest in meaning to a question.
 *
 *     semantic_search all-MiniLM-L6-v2 "Who pays for the repair?"
 *
 * The folder is that of huggingface.co/Xenova/all-MiniLM-L6-v2, or of any model that embeds text.
 */
#include <cameo/cameo.h>

#include <stdio.h>

static const char *const sentences[] = {
    "Orders leave the warehouse within two working days.",
    "The warranty covers parts and labour for three years.",
    "Hold the power button for ten seconds to reset the device.",
    "A full charge lasts about a week.",
    "We take cards and bank transfers.",
    NULL,
};

int main(int count, char **arguments) {
    if (count != 3) {
        fputs("usage: semantic_search FOLDER QUESTION\n", stderr);
        return 2;
    }
    cm_scope scope = cm_scope_begin();
    cm_pipeline *embedder = cm_pipeline_open(CM_EMBEDDER, arguments[1]);
    /* The vectors have length 1, so their products are cosines. */
    cm_tensor *cosines =
        cm_matmul(cm_embed_batch(embedder, sentences), cm_embed(embedder, arguments[2]));
    cm_tensor *best = cm_topk(cosines, 3, 0);
    const float *scores = cm_data(cm_at(best, 0));
    const int64_t *places = cm_data(cm_at(best, 1));
    for (int i = 0; scores && places && i < 3; i++)
        printf("%.3f  %s\n", scores[i], sentences[places[i]]);
    if (!cm_scope_end(scope)) return 0;
    fprintf(stderr, "semantic_search: %s\n", cm_last_error());
    return 1;
}
