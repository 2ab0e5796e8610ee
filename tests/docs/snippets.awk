# Turns the C++ blocks of Markdown files into one source file. A block with a main() gets a namespace, and any
# other becomes the body of a function, which may use what context.hpp declares.
BEGIN { print "#include \"docs/context.hpp\"" }
/^```cpp$/ { inside = 1; body = ""; whole = 0; first = FNR + 1; next }
inside && /^```$/ {
  inside = 0
  printf "%s snippet_%d%s {\n#line %d \"%s\"\n%s}\n", whole ? "namespace" : "void", ++count, whole ? "" : "()", first, FILENAME, body
}
inside && /^#include/ { print; $0 = "" }
inside && /^int main/ { whole = 1; sub(/int main/, "void program") }
inside { body = body $0 "\n" }
