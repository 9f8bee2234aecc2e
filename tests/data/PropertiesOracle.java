import java.io.*;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.clients.admin.AdminClientConfig;
import org.apache.kafka.clients.consumer.ConsumerConfig;
import org.apache.kafka.clients.producer.ProducerConfig;

/** Prints the Java client's setting names, and then what Java reads in each line of hex on its input. */
public class PropertiesOracle {
    public static void main(String[] arguments) throws IOException {
        var names = new TreeSet<>(ProducerConfig.configNames());
        names.addAll(ConsumerConfig.configNames());
        names.addAll(AdminClientConfig.configNames());
        System.out.println(String.join(" ", names));

        for (var line : new BufferedReader(new InputStreamReader(System.in)).lines().toList()) {
            var properties = new Properties();
            try {
                properties.load(new ByteArrayInputStream(HexFormat.of().parseHex(line)));
            } catch (IllegalArgumentException malformed) {
                System.out.println("error");
                continue;
            }
            var pairs = new TreeSet<String>();
            properties.forEach((name, value) -> pairs.add(hex(name) + "=" + hex(value)));
            System.out.println(String.join(" ", pairs));
        }
    }

    static String hex(Object text) {
        return HexFormat.of().formatHex(text.toString().getBytes(StandardCharsets.UTF_8));
    }
}
