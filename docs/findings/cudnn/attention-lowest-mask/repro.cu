/* A query whose mask is -3e38 throughout gives 0, where finite scores give the mean of v. */
#include "../attention.cuh"

int main() {
    attention a = {1, 2, 2, 16, 0.25, 0, 0, 1, filled<nv_bfloat16>(4, -3e38)};
    MUST(a.forward());
    return expect("y[0, 0]", element(a.y, 0), 1);
}
