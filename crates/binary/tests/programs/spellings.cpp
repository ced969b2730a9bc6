// Functions whose names a demangler easily gets wrong.
#include <type_traits>

template <class...> void types() {}
template <auto> void value() {}

template <class T>
std::enable_if_t<std::__or_<std::is_enum<T>, std::is_pointer<T>>::value> constrained(T) {}

template <class> struct Wrap {};
template <int N> struct Deep { using type = Wrap<typename Deep<N - 1>::type>; };
template <> struct Deep<0> { using type = char; };

struct Größe { void 测量() {} };
int operator""_px(unsigned long long) { return 0; }

struct Graph {
    struct Node {};
    void grow(int) {}
    void size() const {}
};
// Mangled, this starts as Rust's hash does, and has its length.
namespace { struct Log { void handleDiagnostics(int) {} }; }

struct Left { virtual void left() {} };
struct Right { virtual void right(int) const {} };
struct Both : Left, Right { void right(int) const override {} };

void plain(int) {}

int main() {
    constrained("");
    types<Deep<150>::type>();
    Größe().测量();
    Log().handleDiagnostics(0);
    Both both;
    types<Graph(int), Wrap<int>(), decltype(nullptr)>();
    types<Graph *, const Graph::Node *>();
    types<Graph, void (Graph::*&)(int)>();
    value<&plain>();
    value<&Graph::grow>();
    value<&Graph::size>();
    value<8ul>();
}
