import com.sun.management.OperatingSystemMXBean;
import java.io.*;
import java.lang.management.ManagementFactory;
import java.nio.file.*;
import java.util.*;
import java.util.concurrent.Callable;

/** Wall and processor time since its creation. A service compiles its code once, so the JIT's threads do not count. */
class Meter {
    /** Unmeasured passes. */
    static final int WARM_UP = 2;
    static final OperatingSystemMXBean SYSTEM = (OperatingSystemMXBean) ManagementFactory.getOperatingSystemMXBean();
    static final List<Path> COMPILERS = compilerThreads();

    final long cpu = cpuNanos(), start = System.nanoTime();

    /** They live as long as the process, given -XX:-UseDynamicNumberOfCompilerThreads. */
    static List<Path> compilerThreads() {
        return Arrays.stream(new File("/proc/self/task").listFiles()).map(File::toPath)
            .filter(thread -> read(thread.resolve("comm")).contains(" CompilerThre")).toList();
    }

    static long cpuNanos() {
        long compiling = 0;
        for (Path thread : COMPILERS) compiling += Long.parseLong(read(thread.resolve("schedstat")).split(" ")[0]);
        return SYSTEM.getProcessCpuTime() - compiling;
    }

    static String read(Path file) {
        try {
            return Files.readString(file);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static void measure(int warmUpPasses, Callable<Long> work) throws Exception {
        for (int pass = 0; pass < warmUpPasses; pass++) work.call();
        var meter = new Meter();
        System.out.print(meter.stop(work.call()));
    }

    /** The line of figures. */
    String stop(long checksum) {
        double wall = (System.nanoTime() - start) / 1e9, used = (cpuNanos() - cpu) / 1e9;
        long peak = Long.parseLong(read(Path.of("/proc/self/status")).split("VmHWM:\\s*")[1].split(" ")[0]);
        return String.format(Locale.ROOT, "wall_s=%.3f cpu_s=%.3f rss_mib=%d checksum=%d", wall, used, peak / 1024, checksum);
    }

    static void printPercentiles(long[] nanos) {
        Arrays.sort(nanos);
        System.out.printf(" p50_us=%d p99_us=%d", nanos[nanos.length / 2] / 1000, nanos[nanos.length * 99 / 100] / 1000);
    }
}
