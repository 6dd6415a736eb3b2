// Cameo from C++17: fit a curve, export the network, and run the file.
//
//     c++ from_cxx.cpp $(pkg-config --cflags --libs cameo) -o from_cxx
//
// The macros that take lists or named options are C's. C++ calls the functions beneath them, with
// an array that ends in nullptr, and with a struct of options or nullptr.
#include <cameo/cameo.h>

#include <iostream>
#include <stdexcept>
#include <vector>

// Releases the handles that were made during its life.
class Scope {
  public:
    Scope() : token(cm_scope_begin()) {}
    Scope(const Scope &) = delete;
    Scope &operator=(const Scope &) = delete;
    ~Scope() {
        cm_scope_end(token);
    }

    void check() const {
        if (cm_scope_status()) throw std::runtime_error(cm_last_error());
    }

  private:
    cm_scope token;
};

static void fit_square(const char *path) {
    Scope scope;
    cm_module *const layers[] = {cm_nn_linear_with(1, 16, nullptr), cm_nn_tanh(),
                                 cm_nn_linear_with(16, 1, nullptr), nullptr};
    cm_module *net = cm_nn_sequential_list(layers);
    cm_optimizer *adamw = cm_adamw_with(net, 0.02, nullptr);
    cm_tensor *const inputs[] = {cm_rand(CM_SHAPE(256, 1)), nullptr};
    cm_tensor *squares = cm_mul(inputs[0], inputs[0]);

    for (int step = 0; step < 500; step++) {
        Scope inner;
        cm_minimize(adamw, cm_mse_loss_with(cm_forward_list(net, inputs), squares, nullptr));
        inner.check();
    }

    const cm_port ports[] = {{"x", CM_F32, CM_SHAPE("batch", 1), nullptr}, {}};
    cm_export_options options{};
    options.struct_size = CM_OPTIONS_SIZE(cm_export_options);
    options.opset = 18;
    cm_export_with(net, path, ports, &options);
    scope.check();
}

static std::vector<float> run(const char *path, const std::vector<float> &x) {
    Scope scope;
    cm_tensor *const inputs[] = {cm_tensor_new(CM_F32, CM_SHAPE(x.size(), 1), x.data()), nullptr};
    cm_tensor *y = cm_session_run_with(cm_session_open_with(path, nullptr), inputs, nullptr);
    auto *elements = static_cast<const float *>(cm_data(y));
    scope.check();
    return {elements, elements + cm_element_count(y)};
}

int main() try {
    cm_seed(1);
    fit_square("square.onnx");
    const std::vector<float> x = {0.25F, 0.5F, 0.75F}, y = run("square.onnx", x);
    for (size_t i = 0; i < x.size(); i++) std::cout << x[i] << " squared is about " << y[i] << '\n';
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
