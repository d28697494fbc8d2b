/* With 70 keys whose scores are all -256, attention's gradient of q is NaN. */
#include "../attention.cuh"

int main() {
    attention a = {1, 20, 70, 16, 0.25, 8, -8, 1};
    MUST(a.forward());
    MUST(a.backward());
    return expect("grad.q[0, 0]", element(a.grad_q, 0), 0, 1);
}
