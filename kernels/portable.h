/* For index helpers that the cpu and the cuda kernels both call. No reference may include them. */
#ifndef OJ_KERNELS_PORTABLE_H
#define OJ_KERNELS_PORTABLE_H

#ifdef __CUDACC__
#define OJ_PORTABLE static inline __host__ __device__
#else
#define OJ_PORTABLE static inline
#endif

#endif
