// Reads the clock in a loop for two seconds, and prints how much longer its gaps made that.
class Gaps {
    static double measure(long length) {
        long running = 0, interrupted = 0, last = System.nanoTime();
        while (running < length) {
            long gap = System.nanoTime() - last;
            last += gap;
            if (gap < 15_000) running += gap;
            else interrupted += gap;
        }
        return (double) interrupted / running;
    }

    public static void main(String[] arguments) {
        // The compilers work during the first.
        measure(500_000_000L);
        System.out.println(measure(2_000_000_000L));
    }
}
