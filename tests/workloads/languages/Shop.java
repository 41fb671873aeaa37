import java.lang.management.ManagementFactory;

/** Spins in main > outer > middle > leaf. With an argument, again for each line of its input. */
public class Shop {
    static long sink;

    static void leaf(int rounds) {
        for (int i = 0; i < rounds; i++)
            sink = sink * 31 + i;
    }

    static void middle(int rounds) {
        leaf(rounds);
    }

    static void outer(long ms) {
        var threads = ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + ms * 1000000;
        while (threads.getCurrentThreadCpuTime() < end)
            for (int i = 0; i < 100; i++)
                middle(2000);
    }

    public static void main(String[] arguments) throws Exception {
        outer(500);
        while (arguments.length > 0) {
            System.out.println("ready");
            for (int c; (c = System.in.read()) != '\n';)
                if (c < 0)
                    return;
            outer(300);
        }
    }
}
