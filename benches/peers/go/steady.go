package main

import (
	"encoding/binary"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// See ../src/steady.rs.
const fullRate, steadyWarmUp, steadyValueBytes = 10_000, 5000, 100

// The records of one pass that have come.
type arrivals struct {
	times    []time.Duration
	checksum uint64
}

func steady(topic string, count int, linger time.Duration) {
	const stampAt = steadyValueBytes - 8
	all, free, epoch := loadRecords(steadyValueBytes), make(spares, 1<<18), time.Now()
	client := connect(append(producerOptions(topic, steadyValueBytes, "none", linger), kgo.ConsumeTopics(topic))...)
	passes, delivered := make(chan arrivals), free.delivered
	go func() {
		for _, due := range []int{steadyWarmUp, count} {
			came := arrivals{times: make([]time.Duration, 0, due)}
			for len(came.times) < due {
				fetches := client.PollFetches(ctx)
				check(fetches.Err())
				fetches.EachRecord(func(record *kgo.Record) {
					sent := time.Duration(binary.BigEndian.Uint64(record.Value[stampAt:]))
					came.times = append(came.times, time.Since(epoch)-sent)
					came.checksum += checksumOf(record)
				})
			}
			passes <- came
		}
	}()
	pass := func(count, rate int) (came arrivals) {
		start, perTick := time.Now(), max(rate/1000, 1)
		for i := range count {
			if i%perTick == 0 {
				time.Sleep(time.Until(start.Add(time.Duration(i) * time.Second / time.Duration(rate))))
			}
			record := free.take()
			key, value := all.at(i)
			stamped := append(record.Value[:0], value[:stampAt]...)
			*record = kgo.Record{Key: key, Value: binary.BigEndian.AppendUint64(stamped, uint64(time.Since(epoch)))}
			client.Produce(ctx, record, delivered)
		}
		select {
		case came = <-passes:
		case <-time.After(patience):
			log.Fatal("some records never came")
		}
		return came
	}
	came := pass(steadyWarmUp, fullRate)
	measure(func() uint64 { came = pass(count, variable("RATE", "10000")); return came.checksum })
	printPercentiles(came.times)
}
