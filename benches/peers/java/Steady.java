import java.nio.ByteBuffer;
import java.util.Map;
import java.util.concurrent.*;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.consumer.Consumer;
import org.apache.kafka.clients.producer.Producer;

/** Sends at a fixed rate, and times each record from its send to its handler. See ../src/steady.rs. */
class Steady {
    static final int FULL_RATE = 10_000, VALUE_BYTES = 100, STAMP_AT = VALUE_BYTES - Long.BYTES;
    /** Records that are sent without linger, so that there are enough requests for the JIT to compile their path. */
    static final int JIT_WARM_UP = 60_000, WARM_UP = 5000;

    record Arrivals(long[] nanos, long checksum) {}

    final ExecutorService handler = Executors.newSingleThreadExecutor();
    final Consumer<ByteBuffer, ByteBuffer> consumer;
    final Records records = new Records(VALUE_BYTES);
    final String topic;

    Steady(String bootstrap, String topic) throws Exception {
        this.topic = topic;
        consumer = Clients.consumer(bootstrap, Map.of());
        consumer.seekToBeginning(Clients.assignAll(consumer, topic));
    }

    static void run(String bootstrap, String topic, int count, int linger) throws Exception {
        var steady = new Steady(bootstrap, topic);
        try (var eager = Clients.producer(bootstrap, Clients.smallBatches(0))) {
            steady.pass(eager, JIT_WARM_UP, FULL_RATE);
        }
        try (var producer = Clients.producer(bootstrap, Clients.smallBatches(linger))) {
            steady.pass(producer, WARM_UP, FULL_RATE);
            var meter = new Meter();
            Arrivals came = steady.pass(producer, count, Peer.variable("RATE", "10000"));
            System.out.print(meter.stop(came.checksum()));
            Meter.printPercentiles(came.nanos());
        }
    }

    Arrivals pass(Producer<byte[], byte[]> producer, int count, int rate) throws Exception {
        Future<Arrivals> came = handler.submit(() -> receive(count));
        long start = System.nanoTime();
        for (int i = 0, perTick = Math.max(rate / 1000, 1); i < count; i++) {
            if (i % perTick == 0) sleepUntil(start + i * 1_000_000_000L / rate);
            send(producer, i);
        }
        return came.get(Clients.PATIENCE.toSeconds(), TimeUnit.SECONDS);
    }

    void send(Producer<byte[], byte[]> producer, int i) {
        var record = records.at(topic, i);
        ByteBuffer.wrap(record.value()).putLong(STAMP_AT, System.nanoTime());
        producer.send(record, Clients.MUST_DELIVER);
    }

    Arrivals receive(int count) {
        long[] nanos = new long[count];
        long checksum = 0;
        for (int seen = 0; seen < count; ) {
            for (var record : consumer.poll(Clients.POLL_TIMEOUT)) {
                nanos[seen++] = System.nanoTime() - record.value().getLong(record.value().position() + STAMP_AT);
                checksum += Records.checksum(record);
            }
        }
        return new Arrivals(nanos, checksum);
    }

    static void sleepUntil(long nanoTime) {
        for (long left; (left = nanoTime - System.nanoTime()) > 0; ) LockSupport.parkNanos(left);
    }
}
