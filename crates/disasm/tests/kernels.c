// Loops for compilers to vectorise, or not to.

void axpy(long n, double a, const double *restrict x, double *restrict y) {
    for (long i = 0; i < n; i++) y[i] += a * x[i];
}

int dot(long n, const int *x, const int *y) {
    int sum = 0;
    for (long i = 0; i < n; i++) sum += x[i] * y[i];
    return sum;
}

void gather(long n, const int *restrict at, const float *restrict x, float *restrict y) {
    for (long i = 0; i < n; i++)
        if (y[i] > 0) y[i] = x[at[i]] * 3.0f;
}
