// The only way to `inner` is main, outer, middle. It runs for a second of CPU time.
import java.lang.management.ManagementFactory;

class Layers {
    static long sum;

    static long inner(long value) {
        for (int step = 0; step < 3000; step++) value = value * 31 + step;
        return value;
    }

    static long middle(long value) { return inner(value) ^ 1; }

    static long outer(long value) { return middle(value) ^ 2; }

    public static void main(String[] arguments) {
        System.out.println(ProcessHandle.current().pid());
        while (ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() < 1_000_000_000L)
            for (int round = 0; round < 1000; round++) sum += outer(sum);
    }
}
