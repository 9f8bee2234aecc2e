package main

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"log"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// See ../src/gaps.rs.
const restartTick, restartWarmUp, smallLag = 50 * time.Millisecond, 60, 4

type gaps struct {
	sync.Mutex
	// For each partition: how many records have come, and when the last one did.
	counts     []uint64
	lasts      []time.Time
	longest    time.Duration
	duplicates int
}

func (seen *gaps) handle(record *kgo.Record) {
	seen.Lock()
	defer seen.Unlock()
	partition, now := record.Partition, time.Now()
	switch got, due := binary.BigEndian.Uint64(record.Value), seen.counts[partition]; {
	case got > due:
		log.Fatalf("partition %d delivered record %d before record %d", partition, got, due)
	case got < due:
		seen.duplicates++
	default:
		seen.longest = max(seen.longest, now.Sub(seen.lasts[partition]))
		seen.counts[partition], seen.lasts[partition] = due+1, now
	}
}

func (seen *gaps) discard() {
	seen.Lock()
	defer seen.Unlock()
	seen.longest = 0
}

func (seen *gaps) fewest() uint64 {
	seen.Lock()
	defer seen.Unlock()
	return slices.Min(seen.counts)
}

func restart(topic string, limit time.Duration) {
	time.AfterFunc(limit, func() { log.Fatal("time is up") })
	partitions := variable("PARTITIONS", "12")
	seen := gaps{counts: make([]uint64, partitions), lasts: make([]time.Time, partitions)}
	// A partition that moves can wait for a fetch that is under way. The other clients' take 500 ms at most.
	own := []kgo.Opt{kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchMaxWait(500 * time.Millisecond)}
	client := connect(slices.Concat(memberOptions(topic), producerOptions(topic, 100, "none", 0), own)...)
	go func() {
		for {
			fetches := client.PollFetches(ctx)
			// It reports errors from which it recovers by itself.
			fetches.EachError(func(_ string, _ int32, err error) { log.Print(err) })
			fetches.EachRecord(seen.handle)
		}
	}()
	var isInputClosed atomic.Bool
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			seen.discard()
		}
		isInputClosed.Store(true)
	}()
	start, sent := time.Now(), uint64(0)
	send := func() {
		time.Sleep(time.Until(start.Add(time.Duration(sent) * restartTick)))
		value := make([]byte, 100)
		binary.BigEndian.PutUint64(value, sent)
		for partition := range int32(partitions) {
			client.Produce(ctx, &kgo.Record{Partition: partition, Value: value}, mustDeliver)
		}
		sent++
	}
	for seen.fewest() < restartWarmUp || seen.fewest()+smallLag < sent {
		send()
	}
	seen.discard()
	fmt.Println("ready")
	measure(func() uint64 {
		for !isInputClosed.Load() {
			send()
		}
		for seen.fewest() < sent {
			time.Sleep(restartTick)
		}
		return sent * uint64(partitions)
	})
	seen.Lock()
	fmt.Printf(" gap_ms=%d duplicates=%d", seen.longest.Milliseconds(), seen.duplicates)
}
