import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;
import java.util.concurrent.atomic.AtomicInteger;
// Exit is in one of these, by version.
import org.apache.kafka.common.utils.*;
import org.apache.kafka.common.utils.internals.*;

/**
 * Runs many of Kafka's tools in one JVM, since starting one takes seconds.
 *
 * Each line of input is a class under org.apache.kafka.tools and its arguments. What the tool prints is
 * followed by the line "exit CODE".
 */
public class Tools {
    public static void main(String[] unused) throws Exception {
        AtomicInteger worstCode = new AtomicInteger();
        Exit.setExitProcedure((code, message) -> worstCode.accumulateAndGet(code, Math::max));
        System.setErr(System.out);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.trim().split(" +");
            Object arguments = Arrays.copyOfRange(words, 1, words.length);
            try {
                Class.forName("org.apache.kafka.tools." + words[0]).getMethod("main", String[].class).invoke(null, arguments);
            } catch (ReflectiveOperationException failure) {
                failure.printStackTrace();
                worstCode.set(1);
            }
            System.out.println("\nexit " + worstCode.getAndSet(0));
        }
        System.exit(0);
    }
}
