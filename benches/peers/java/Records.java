import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.file.*;
import java.util.*;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;

/** Keys, values and headers, as in ../src/records.rs. */
class Records {
    static final boolean HAS_HEADERS = System.getenv("HEADERS") != null;
    static final byte[] CONTENT_TYPE = "application/json".getBytes(), SOURCE = "checkout-service".getBytes();

    final byte[][] keys = new byte[65536][];
    final byte[] corpus, value;

    Records(int size) throws IOException {
        corpus = Files.readAllBytes(Path.of(System.getenv("CORPUS")));
        value = new byte[size];
        Arrays.setAll(keys, i -> "key-%06d".formatted(i).getBytes());
    }

    /** All records share one array for their values, which `send` copies. */
    ProducerRecord<byte[], byte[]> at(String topic, int i) {
        System.arraycopy(corpus, (int) ((long) i * value.length % (corpus.length - value.length)), value, 0, value.length);
        var record = new ProducerRecord<>(topic, keys[i % keys.length], value);
        if (HAS_HEADERS) {
            record.headers().add("content-type", CONTENT_TYPE).add("source", SOURCE)
                .add("trace-id", Arrays.copyOfRange(value, 10, 42));
        }
        return record;
    }

    static long checksum(ConsumerRecord<ByteBuffer, ByteBuffer> record) {
        ByteBuffer value = record.value();
        long sum = record.key().remaining() + value.remaining() + (value.get(value.position()) & 0xff);
        if (HAS_HEADERS) {
            for (Header header : record.headers()) {
                sum += header.key().length() + header.value().length + (header.value()[0] & 0xff);
            }
        }
        return sum;
    }
}
