// A name service module that knows nothing, and says that it was loaded.
#include <unistd.h>

__attribute__((constructor)) static void announce(void) { _exit(write(1, "loaded", 6) != 6); }
