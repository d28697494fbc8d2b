/* Parts of operands in shared memory. A tile is a few panels, and a panel has rows of 8 chunks, of which
 * chunk j of row i lies at place j ^ i % 8. The tensor cores read that form in either direction. */
#ifndef OJ_CUDA_TENSOR_TILE_CUH
#define OJ_CUDA_TENSOR_TILE_CUH

#include "cuda/tensor/instructions.cuh"
#include "cuda/tensor/operand.cuh"

constexpr int OJ_WARPGROUP = 128, OJ_GROUP_ROWS = 64;
constexpr int OJ_PANEL_CHUNKS = 8, OJ_PANEL_ROW = OJ_PANEL_CHUNKS * OJ_CHUNK;
constexpr int OJ_TILE_ALIGNMENT = 8 * OJ_PANEL_ROW; /* a launch asks for this much more */

/* The block's shared memory, from where tiles can start. */
OJ_DEVICE char *oj_tile_memory() {
    char *memory = oj_shared<char>();
    return memory + -oj_shared_address(memory) % OJ_TILE_ALIGNMENT;
}

/* The row of sums[0] among the block's, and its column. */
OJ_DEVICE int oj_own_row() {
    return threadIdx.x / OJ_WARP * 16 + threadIdx.x % OJ_WARP / 4;
}

OJ_DEVICE int oj_own_column() {
    return threadIdx.x % 4 * 2;
}

/* How far sums[n] lies from there. */
OJ_DEVICE constexpr int oj_row_of(int n) {
    return n / 2 % 2 * 8;
}

OJ_DEVICE constexpr int oj_column_of(int n) {
    return n / 4 * 8 + n % 2;
}

/* Describes one step of 32 bytes along the depth of a tile with ROWS rows. The depth runs along the rows,
 * or else down them. */
template <int ROWS, bool ALONG> OJ_DEVICE uint64_t oj_descriptor(uint32_t tile, int step) {
    constexpr uint64_t PANEL = ROWS * OJ_PANEL_ROW, SWIZZLE = UINT64_C(1) << 62;
    constexpr uint64_t LAYOUT =
        SWIZZLE | uint64_t(OJ_TILE_ALIGNMENT / 16) << 32 | (ALONG ? 1 : PANEL / 16) << 16;
    uint32_t offset = ALONG ? step / 4 * PANEL + step % 4 * 32 : step * 16 * OJ_PANEL_ROW;
    return LAYOUT | ((tile & 0x3ffff) / 16 + offset / 16);
}

/* One thread's share in copying ROWS rows and PANELS panels of an operand. Either can move on while the
 * other's addresses are kept. */
template <class Operand, int ROWS, int PANELS, int THREADS> struct oj_tile_loader {
    static constexpr int BYTES = ROWS * PANELS * OJ_PANEL_ROW, APART = THREADS / OJ_PANEL_CHUNKS,
                         OWN = ROWS / APART;
    const Operand &operand;
    const char *matrix;
    typename Operand::Row rows[OWN];
    typename Operand::Chunk chunks[PANELS];

    OJ_DEVICE oj_tile_loader(const Operand &of, int batch) : operand(of), matrix(of.matrix(batch)) {}

    static OJ_DEVICE uint32_t first_row() { return threadIdx.x / OJ_PANEL_CHUNKS; }
    static OJ_DEVICE uint32_t first_chunk() { return threadIdx.x % OJ_PANEL_CHUNKS; }

    OJ_DEVICE void seek_row(int first) {
#pragma unroll
        for (int n = 0; n < OWN; n++) rows[n] = operand.row(matrix, first + first_row() + n * APART);
    }

    OJ_DEVICE void seek_chunk(int first) {
#pragma unroll
        for (int p = 0; p < PANELS; p++)
            chunks[p] = operand.chunk(first + first_chunk() + p * OJ_PANEL_CHUNKS);
    }

    OJ_DEVICE void load(uint32_t tile) const {
        uint32_t to = tile + first_row() * OJ_PANEL_ROW + (first_chunk() ^ first_row() % 8) * OJ_CHUNK;
#pragma unroll
        for (int n = 0; n < OWN; n++)
#pragma unroll
            for (int p = 0; p < PANELS; p++) {
                const char *from;
                bool present = operand.find(matrix, rows[n], chunks[p], from);
                oj_copy_async<OJ_CHUNK>(to + (p * ROWS + n * APART) * OJ_PANEL_ROW, from, present);
            }
    }

    /* 32 rows of f32 become the columns of one panel. */
    OJ_DEVICE void load_transposed(uint32_t tile) const {
        static_assert(ROWS == 32 && OWN == 1);
#pragma unroll
        for (int p = 0; p < PANELS; p++) {
            const char *from;
            bool present = operand.find(matrix, rows[0], chunks[p], from);
#pragma unroll
            for (int e = 0; e < 4; e++) {
                uint32_t row = (p * OJ_PANEL_CHUNKS + first_chunk()) * 4 + e, k = first_row();
                oj_copy_async<4>(tile + row * OJ_PANEL_ROW + (k / 4 ^ row % 8) * OJ_CHUNK + k % 4 * 4,
                                 from + 4 * e, present);
            }
        }
    }
};

#endif
