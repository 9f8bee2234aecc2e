import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import java.util.concurrent.*;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.*;

/** Finds the longest time in which a partition delivered nothing. See ../src/gaps.rs. */
class Restart {
    static final int TICK_NANOS = 50_000_000, WARM_UP = 60, SMALL_LAG = 4;
    static final int PARTITIONS = Peer.variable("PARTITIONS", "12");

    /** For each partition: how many records have come, and when the last one did. */
    final long[] counts = new long[PARTITIONS], lasts = new long[PARTITIONS];
    long longest, duplicates, start, sent;

    static void run(String bootstrap, String topic, int seconds) throws Exception {
        CompletableFuture.delayedExecutor(seconds, TimeUnit.SECONDS).execute(() -> Peer.fail(new TimeoutException("time is up")));
        var restart = new Restart();
        var consumer = Clients.member(bootstrap, topic, Map.of());
        new Thread(() -> {
            while (true) consumer.poll(Clients.POLL_TIMEOUT).forEach(restart::handle);
        }).start();
        var settings = Clients.smallBatches(0);
        settings.putAll(Clients.RETRY_LIKE_OTTLA);
        restart.load(Clients.producer(bootstrap, settings), topic);
    }

    void load(Producer<byte[], byte[]> producer, String topic) throws Exception {
        var lines = new BufferedReader(new InputStreamReader(System.in)).lines();
        var input = Executors.newSingleThreadExecutor().submit(() -> lines.forEach(line -> discardGaps()));
        start = System.nanoTime();
        while (fewest() < WARM_UP || fewest() + SMALL_LAG < sent) send(producer, topic);
        discardGaps();
        System.out.println("ready");
        var meter = new Meter();
        while (!input.isDone()) send(producer, topic);
        while (fewest() < sent) TimeUnit.NANOSECONDS.sleep(TICK_NANOS);
        synchronized (this) {
            System.out.printf("%s gap_ms=%d duplicates=%d", meter.stop(sent * PARTITIONS), longest / 1_000_000, duplicates);
        }
    }

    void send(Producer<byte[], byte[]> producer, String topic) {
        Steady.sleepUntil(start + sent * TICK_NANOS);
        byte[] value = ByteBuffer.allocate(100).putLong(sent++).array();
        for (int partition = 0; partition < PARTITIONS; partition++) {
            producer.send(new ProducerRecord<>(topic, partition, null, value), Clients.MUST_DELIVER);
        }
    }

    synchronized void handle(ConsumerRecord<ByteBuffer, ByteBuffer> record) {
        int partition = record.partition();
        long got = record.value().getLong(), due = counts[partition], now = System.nanoTime();
        if (got > due) {
            throw new IllegalStateException("partition %d delivered record %d before record %d".formatted(partition, got, due));
        } else if (got < due) {
            duplicates++;
        } else {
            longest = Math.max(longest, now - lasts[partition]);
            counts[partition]++;
            lasts[partition] = now;
        }
    }

    synchronized void discardGaps() {
        longest = 0;
    }

    synchronized long fewest() {
        return Arrays.stream(counts).min().orElseThrow();
    }
}
