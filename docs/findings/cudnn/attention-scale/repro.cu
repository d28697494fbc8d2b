/* Attention with a scale of 0 or less gives NaN, even without a mask. */
#include "../attention.cuh"

int main() {
    attention a = {1, 20, 20, 16, 0, 1, 1, 1};
    MUST(a.forward());
    return expect("y[0, 0]", element(a.y, 0), 1, 0.01);
}
