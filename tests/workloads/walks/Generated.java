/** Spins in compiled code, under interpreted frames. */
public class Generated {
    static long sink;

    static void spin() {
        for (int i = 0; i < 100000; i++)
            sink = sink * 31 + i;
    }

    public static void main(String[] arguments) {
        for (int i = 0; i < 4000; i++)
            spin();
    }
}
