package main

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func producerOptions(topic string, size int, codec string, linger time.Duration) []kgo.Opt {
	return []kgo.Opt{kgo.DefaultProduceTopic(topic), kgo.ProducerLinger(linger),
		kgo.ProducerBatchMaxBytes(1_000_000), kgo.ProducerBatchCompression(codecs[codec]),
		kgo.MaxBufferedRecords((32 << 20) / (size + 200))}
}

func mustDeliver(_ *kgo.Record, err error) {
	check(err)
}

func produce(topic string, count, size int, codec string) {
	all, free := loadRecords(size), make(spares, 1<<18)
	client, delivered := connect(producerOptions(topic, size, codec, 5*time.Millisecond)...), free.delivered
	check(client.ProduceSync(ctx, all.fill(free.take(), 0)).FirstErr())
	measure(func() uint64 {
		for i := range count {
			client.Produce(ctx, all.fill(free.take(), i), delivered)
		}
		check(client.Flush(ctx))
		return 0
	})
}

func latency(topic string, count int) {
	client, value := connect(producerOptions(topic, 100, "none", 0)...), make([]byte, 100)
	send := func(count int) (times []time.Duration) {
		for i := range count {
			start := time.Now()
			check(client.ProduceSync(ctx, &kgo.Record{Key: fmt.Appendf(nil, "key-%06d", i), Value: value}).FirstErr())
			times = append(times, time.Since(start))
		}
		return times
	}
	times := send(1000)
	measure(func() uint64 { times = send(count); return 0 })
	printPercentiles(times)
}
