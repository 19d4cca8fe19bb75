/* DS-CUDA's own functions. A program needs none of them to run on remote or replicated GPUs. */
#ifndef DSCUDA_H
#define DSCUDA_H

#ifdef __cplusplus
extern "C" {
#endif

/* How many replicas the current device has, less any that were retired. 0 if there is no device. */
int dscudaNredundancy(void);

/* Whether a mismatch between replicas is corrected (non-zero) or only detected (0). This overrides
 * DSCUDA_AUTOVERB. Turn it on before the replicas can have come to differ. */
void dscudaSetAutoVerb(int verb);
int dscudaGetAutoVerb(void);

/* While mismatches are only detected, `handler(argument)` is called on the thread that found one, and
 * the program goes on with the first replica's data. Without a handler, or after setting a null one,
 * the call fails with cudaErrorECCUncorrectable. */
void dscudaSetErrorHandler(void (*handler)(void*), void* argument);

/* Writes the counts so far to the file that DSCUDA_REPORT names, as is done at exit. */
void dscudaWriteReport(void);

/* Copies counts[i] bytes from src[i] to dst[i], for i below n, on whichever devices those are. The
 * copies are done on return. cudaGetLastError tells of a failure. */
void dscudaMemcopies(void** dst, void** src, int* counts, int n);

/* The same, from one source to n destinations. */
void dscudaBroadcast(void** dst, void* src, int count, int n);

#ifdef __cplusplus
}
#endif

#endif
