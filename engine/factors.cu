#include "engine/factors.cuh"

/* A window of whole blocks of lines may read on, for lines that nobody looks at. */
int64_t oj_factors::count() const {
    return whole.size.matrices * whole.size.depth * whole.pitch + OJ_LINE_ALIGNMENT;
}

void oj_factors::allocate(oj_extent size, bool exact) {
    const int64_t pitch = oj_aligned(size.lines), lines = size.matrices * size.lines;
    oj_ball *zeros =
        memory.zeros<oj_ball>(1 + lines + oj_ceil_div(size.matrices * size.depth, sizeof(oj_ball)));
    found = (oj_factors_found *)zeros;
    whole = {size,       pitch,     size.depth * pitch, {}, zeros + 1, (bool *)(zeros + 1 + lines),
             size.lines, size.depth};
    whole.planes = exact ? oj_planes{memory.room<double>(count())} : memory.planes(count());
}

bool oj_factors::settle() {
    const oj_factors_found now = *memory.download(found, 1);
    if (now.inexact && !whole.planes.r) {
        double *errors = memory.room<double>(3 * count());
        whole.planes = {whole.planes.v, errors, errors + count(), errors + 2 * count()};
        return false;
    }
    if (!now.inexact) whole.planes = {whole.planes.v};
    if (!now.special) whole.special = nullptr;
    return true;
}

oj_factor_view oj_window::view() const {
    oj_factor_view v = of->whole;
    const int64_t first = v.index(first_matrix, first_line, first_term);
    v.size = size;
    v.planes = v.planes.r ? oj_planes_from(&v.planes, first) : oj_planes{v.planes.v + first};
    v.tops += first_matrix * v.tops_step + first_line;
    if (v.special) v.special += first_matrix * v.special_step + first_term;
    if (size.matrices == 1) v.matrix_step = v.tops_step = v.special_step = 0;
    return v;
}

int oj_factors::own_form(int form) const {
    return form >= OJ_BOTH && !whole.planes.r ? form - OJ_BOTH + OJ_GROWTH : form;
}

const uint16_t *oj_window::narrow(int form) const {
    return of->narrow[of->own_form(form)] + of->whole.index(first_matrix, first_line, first_term);
}

namespace {

/* Of a thread. */
constexpr int RUN = 32;

/* `x` is a multiple of the unit. Zero stays zero, nothing else becomes it, and no product of two is
 * subnormal. What feeds a radius is rounded up. */
__device__ uint16_t narrowed(double x, double per_unit, bool up) {
    const float scaled = (float)(x * per_unit), size = fmaxf(fabsf(scaled), x != 0 ? 0x1p-63F : 0);
    return (uint16_t)((__float_as_uint(copysignf(size, scaled)) + (up ? 0xffff : 0x8000)) >> 16);
}

/* It writes the lines that fill the pitch too, since a GPU must read a sector that it writes in part. */
template <bool EXACT> struct narrowing {
    static constexpr int FORMS = EXACT ? OJ_OWN : OJ_FORMS, AT_ONCE = EXACT ? 8 : 2;

    oj_factor_view from;
    uint16_t *to[OJ_FORMS];
    int64_t runs;

    __device__ void operator()(int64_t t) const {
        const int64_t row = t / from.pitch, line = t - row * from.pitch, m = row / runs,
                      first = (row - m * runs) * RUN;
        const int64_t own = oj_min(line, from.size.lines - 1), end = oj_min(first + RUN, from.size.depth);
        const oj_ball top = from.tops[m * from.tops_step + own];
        double per_unit[FORMS];
#pragma unroll
        for (int form = 0; form < FORMS; form++) /* the inverse of a power of two */
            per_unit[form] =
                oj_bits_double((UINT64_C(2046) << 52) - oj_double_bits(oj_narrow_unit(top, form)));
        for (int64_t k = first; k < end; k += AT_ONCE) {
            oj_ball some[AT_ONCE];
#pragma unroll
            for (int n = 0; n < AT_ONCE; n++) {
                const int64_t i = from.index(m, own, oj_min(k + n, end - 1));
                some[n] = EXACT ? oj_exact(from.planes.v[i]) : oj_planes_at(&from.planes, i);
            }
#pragma unroll
            for (int form = 0; form < FORMS; form++) {
                if (!to[form]) continue;
#pragma unroll
                for (int n = 0; n < AT_ONCE; n++)
                    to[form][from.index(m, line, oj_min(k + n, end - 1))] =
                        narrowed(oj_in_form(some[n], form), per_unit[form], form % OJ_PARTS != OJ_RUN);
            }
        }
    }
};

template <bool EXACT> void narrow_all(const oj_factor_view &from, uint16_t *const *to) {
    narrowing<EXACT> work = {from, {}, oj_ceil_div(from.size.depth, RUN)};
    memcpy(work.to, to, sizeof work.to);
    oj_each(from.size.matrices * work.runs * from.pitch, work);
}

} // namespace

void oj_factors::make_narrow(unsigned forms) {
    uint16_t *fresh[OJ_FORMS] = {};
    bool any = false;
    for (int form = 0; form < OJ_FORMS; form++) {
        const int own = own_form(form);
        if (!(forms & OJ_BIT(form)) || narrow[own]) continue;
        fresh[own] = narrow[own] = memory.room<uint16_t>(count());
        any = true;
    }
    if (any) (whole.planes.r ? narrow_all<false> : narrow_all<true>)(whole, fresh);
}
