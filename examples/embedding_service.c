/* Embeds each line of its input on one of several threads, which share one pipeline. An answer is
 * the line's number and then its vector, or what was wrong with it. They come as they are ready.
 *
 *     embedding_service all-MiniLM-L6-v2 4 < requests.txt
 *
 * The folder is that of huggingface.co/Xenova/all-MiniLM-L6-v2, or of any model that embeds text.
 */
#include <cameo/cameo.h>

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_WORKERS = 64 };

struct service {
    cm_pipeline *embedder;
    long lines; /* guarded by the lock of stdin */
};

/* Returns the line's number, or 0 at the end. */
static long next_request(struct service *service, char **line, size_t *room) {
    flockfile(stdin);
    long number = getline(line, room, stdin) < 0 ? 0 : ++service->lines;
    funlockfile(stdin);
    if (number) (*line)[strcspn(*line, "\r\n")] = '\0';
    return number;
}

/* Scopes and errors belong to a thread, so a bad request disturbs no other. */
static void answer(cm_pipeline *embedder, long number, const char *text) {
    cm_scope scope = cm_scope_begin();
    cm_tensor *vector = cm_embed(embedder, text);
    const float *values = cm_data(vector);
    flockfile(stdout);
    printf("%ld", number);
    if (!values) printf(" error: %s", cm_last_error());
    for (int64_t i = 0; values && i < cm_element_count(vector); i++) printf(" %.6f", values[i]);
    putchar('\n');
    fflush(stdout);
    funlockfile(stdout);
    cm_scope_end(scope);
}

static void *work(void *context) {
    struct service *service = context;
    char *line = NULL;
    size_t room = 0;
    for (long number; (number = next_request(service, &line, &room));)
        answer(service->embedder, number, line);
    free(line);
    return NULL;
}

int main(int count, char **arguments) {
    long workers = count == 3 ? strtol(arguments[2], NULL, 10) : 0;
    if (workers < 1 || workers > MOST_WORKERS) {
        fprintf(stderr, "usage: embedding_service FOLDER WORKERS, from 1 to %d\n", MOST_WORKERS);
        return 2;
    }
    /* The requests are what runs in parallel, so each takes one thread. The pipeline belongs to
     * this thread, which outlasts the workers. */
    struct service service = {
        cm_pipeline_open(CM_EMBEDDER, arguments[1], .session = CM_SESSION_OPTIONS(.threads = 1))};
    if (cm_status_of(service.embedder)) {
        fprintf(stderr, "embedding_service: %s\n", cm_last_error());
        return 1;
    }
    pthread_t others[MOST_WORKERS];
    int started = 0;
    while (started < workers - 1 && !pthread_create(&others[started], NULL, work, &service))
        started++;
    work(&service);
    while (started) pthread_join(others[--started], NULL);
    return 0;
}
