import java.util.*;
import org.apache.kafka.clients.producer.ProducerRecord;

/** The modes that only produce. */
class Producing {
    /** Single sends are few, so they need more passes before the JIT has compiled their path. */
    static final int LATENCY_WARM_UP = 8;
    /**
     * Each batch takes its full size from the buffer, and a full buffer makes Java send batches of few records.
     * With this size, the service's 12 partitions can each have five batches in flight.
     */
    static final int SERVICE_BATCH_BYTES = 256 << 10;

    static void produce(String bootstrap, String topic, int count, int size, String codec) throws Exception {
        var records = new Records(size);
        var settings = new HashMap<String, Object>(Map.of("compression.type", codec));
        if (Records.HAS_HEADERS) settings.put("batch.size", SERVICE_BATCH_BYTES);
        try (var producer = Clients.producer(bootstrap, settings)) {
            Meter.measure(Meter.WARM_UP, () -> {
                for (int i = 0; i < count; i++) producer.send(records.at(topic, i), Clients.MUST_DELIVER);
                producer.flush();
                return 0L;
            });
        }
    }

    static void latency(String bootstrap, String topic, int count) throws Exception {
        long[] nanos = new long[count];
        try (var producer = Clients.producer(bootstrap, Clients.smallBatches(0))) {
            Meter.measure(LATENCY_WARM_UP, () -> {
                for (int i = 0; i < count; i++) {
                    var record = new ProducerRecord<>(topic, ("key-" + i).getBytes(), new byte[100]);
                    long start = System.nanoTime();
                    producer.send(record).get();
                    nanos[i] = System.nanoTime() - start;
                }
                return 0L;
            });
        }
        Meter.printPercentiles(nanos);
    }
}
