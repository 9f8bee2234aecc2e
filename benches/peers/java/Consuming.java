import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.Callable;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** The modes that only consume. */
class Consuming {
    static void consume(String bootstrap, String topic, int count) throws Exception {
        try (var consumer = Clients.consumer(bootstrap, Map.of("fetch.max.wait.ms", 50))) {
            var partitions = Clients.assignAll(consumer, topic);
            Meter.measure(Meter.WARM_UP, () -> {
                consumer.seekToBeginning(partitions);
                return read(() -> consumer.poll(Clients.POLL_TIMEOUT), count);
            });
        }
    }

    /** Each pass joins a group of its own, and each poll accepts the records of the one before. */
    static void share(String bootstrap, String topic, int count) throws Exception {
        Iterator<String> groups = List.of(System.getenv("SHARE_GROUPS").split(",")).iterator();
        Meter.measure(Meter.WARM_UP, () -> {
            var settings = Clients.consumerSettings(bootstrap, Map.of("group.id", groups.next(), "fetch.max.wait.ms", 50));
            try (var consumer = new KafkaShareConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer())) {
                consumer.subscribe(List.of(topic));
                long checksum = read(() -> consumer.poll(Clients.POLL_TIMEOUT), count);
                for (var failure : consumer.commitSync().values()) {
                    if (failure.isPresent()) throw failure.get();
                }
                return checksum;
            }
        });
    }

    static long read(Callable<ConsumerRecords<ByteBuffer, ByteBuffer>> poll, int count) throws Exception {
        long checksum = 0;
        for (int seen = 0; seen < count; ) {
            for (ConsumerRecord<ByteBuffer, ByteBuffer> record : poll.call()) {
                checksum += Records.checksum(record);
                seen++;
            }
        }
        return checksum;
    }
}
