import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.*;

/** Creates the clients with their settings. */
class Clients {
    static final Duration POLL_TIMEOUT = Duration.ofSeconds(1), PATIENCE = Duration.ofSeconds(30);
    /** ottla's pauses start at 20 ms and double up to 1 s. Java's start at 50 or 100 ms by default. */
    static final Map<String, Object> RETRY_LIKE_OTTLA = Map.of("retry.backoff.ms", 20, "reconnect.backoff.ms", 20);
    static final Callback MUST_DELIVER = (stored, error) -> {
        if (error != null) Peer.fail(error);
    };

    static Map<String, Object> settings(String bootstrap) {
        var settings = new HashMap<String, Object>(Map.of("bootstrap.servers", bootstrap));
        String ca = System.getenv("TLS_CA");
        if (ca != null) {
            settings.putAll(Map.of("security.protocol", "SSL", "ssl.truststore.type", "PEM", "ssl.truststore.location", ca));
        }
        return settings;
    }

    static Producer<byte[], byte[]> producer(String bootstrap, Map<String, Object> more) {
        var settings = settings(bootstrap);
        settings.putAll(Map.of("linger.ms", 5, "batch.size", 1_000_000, "send.buffer.bytes", -1));
        settings.putAll(more);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    /** Each open batch takes its full size from the buffer, so many batches of few records must be small. */
    static Map<String, Object> smallBatches(int linger) {
        return new HashMap<>(Map.of("linger.ms", linger, "batch.size", 16384));
    }

    static Map<String, Object> consumerSettings(String bootstrap, Map<String, Object> more) {
        var settings = settings(bootstrap);
        settings.putAll(Map.of("max.poll.records", 10_000, "receive.buffer.bytes", -1));
        settings.putAll(more);
        return settings;
    }

    static Consumer<ByteBuffer, ByteBuffer> consumer(String bootstrap, Map<String, Object> more) {
        return new KafkaConsumer<>(consumerSettings(bootstrap, more), new ByteBufferDeserializer(), new ByteBufferDeserializer());
    }

    /** A member of a new group, with the protocol that ottla uses by default (KIP-848). */
    static Consumer<ByteBuffer, ByteBuffer> member(String bootstrap, String topic, Map<String, Object> more) {
        var settings = new HashMap<>(RETRY_LIKE_OTTLA);
        settings.putAll(Map.of(
            "group.id", topic + "-" + UUID.randomUUID(), "group.protocol", "consumer", "auto.offset.reset", "earliest"));
        settings.putAll(more);
        var consumer = consumer(bootstrap, settings);
        consumer.subscribe(List.of(topic));
        return consumer;
    }

    static List<TopicPartition> assignAll(Consumer<?, ?> consumer, String topic) {
        var partitions = consumer.partitionsFor(topic).stream().map(p -> new TopicPartition(topic, p.partition())).toList();
        consumer.assign(partitions);
        return partitions;
    }
}
