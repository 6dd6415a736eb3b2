/* What the library uses of OpenBLAS, which a cross-compiler does not come with. */
#ifndef TESTS_CPU_ARM_CBLAS_H
#define TESTS_CPU_ARM_CBLAS_H

enum CBLAS_ORDER { CblasRowMajor };
enum CBLAS_TRANSPOSE { CblasNoTrans, CblasTrans };

#define openblas_set_num_threads(count) (void)(count)

#define DEFINE_PRODUCT(name, type)                                                            \
    static inline void name(enum CBLAS_ORDER order, enum CBLAS_TRANSPOSE a_order,             \
                            enum CBLAS_TRANSPOSE b_order, int m, int n, int k, type alpha,    \
                            const type *a, int a_step, const type *b, int b_step, type beta,  \
                            type *y, int y_step) {                                            \
        (void)order;                                                                          \
        for (long i = 0; i < m; i++) {                                                        \
            for (long j = 0; j < n; j++) {                                                    \
                type sum = 0;                                                                 \
                for (long p = 0; p < k; p++)                                                  \
                    sum += a[a_order == CblasTrans ? p * a_step + i : i * a_step + p] *       \
                           b[b_order == CblasTrans ? j * b_step + p : p * b_step + j];        \
                y[i * y_step + j] = alpha * sum + (beta == 0 ? 0 : beta * y[i * y_step + j]); \
            }                                                                                 \
        }                                                                                     \
    }

DEFINE_PRODUCT(cblas_sgemm, float)
DEFINE_PRODUCT(cblas_dgemm, double)

#define cblas_sgemv(order, a_order, m, k, alpha, a, a_step, x, x_step, beta, y, y_step) \
    cblas_sgemm(order, a_order, CblasNoTrans, m, 1, k, alpha, a, a_step, x, x_step, beta, y, y_step)

#endif
