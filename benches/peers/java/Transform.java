import java.nio.ByteBuffer;
import java.util.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;

/** Consumes, transforms and produces exactly once. Each pass copies the whole topic, in a group of its own. */
class Transform {
    /** See ../src/lib.rs and ../src/records.rs. */
    static final int TRANSACTION_NANOS = 100_000_000, DROPPED_BYTES = 10;

    static void run(String bootstrap, String topic, int count, String output) throws Exception {
        var settings = new HashMap<>(Clients.RETRY_LIKE_OTTLA);
        settings.put("transactional.id", output);
        Map<String, Object> reading = Map.of(
            "isolation.level", "read_committed", "enable.auto.commit", false, "max.poll.records", 2000, "fetch.max.wait.ms", 50);
        String figures = "";
        try (var producer = Clients.producer(bootstrap, settings)) {
            producer.initTransactions();
            for (int pass = 0; pass <= Meter.WARM_UP; pass++) {
                try (var consumer = Clients.member(bootstrap, topic, reading)) {
                    figures = pass(consumer, producer, count, output);
                }
            }
        }
        System.out.print(figures);
    }

    /** The meter starts with the first records. */
    static String pass(Consumer<ByteBuffer, ByteBuffer> consumer, Producer<byte[], byte[]> producer, int count, String output)
            throws Exception {
        Meter meter = null;
        var offsets = new HashMap<TopicPartition, OffsetAndMetadata>();
        long began = 0;
        for (int sent = 0; sent < count; ) {
            var records = consumer.poll(Clients.POLL_TIMEOUT);
            if (records.isEmpty()) continue;
            if (meter == null) meter = new Meter();
            if (offsets.isEmpty()) {
                producer.beginTransaction();
                began = System.nanoTime();
            }
            send(producer, output, records);
            sent += records.count();
            offsets.putAll(records.nextOffsets());
            if (sent >= count || System.nanoTime() - began >= TRANSACTION_NANOS) {
                producer.sendOffsetsToTransaction(offsets, consumer.groupMetadata());
                // It fails unless every record is stored.
                producer.commitTransaction();
                offsets.clear();
            }
        }
        return meter.stop(0);
    }

    static void send(Producer<byte[], byte[]> producer, String output, ConsumerRecords<ByteBuffer, ByteBuffer> records) {
        for (var record : records) {
            byte[] key = new byte[record.key().remaining()], value = new byte[record.value().remaining() - DROPPED_BYTES];
            record.key().get(key);
            record.value().get(value);
            producer.send(new ProducerRecord<>(output, key, value));
        }
    }
}
