package main

import (
	"context"
	"log"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// See ../src/lib.rs and ../src/records.rs.
const transactionInterval, droppedBytes = 100 * time.Millisecond, 10

// Consumes, transforms and produces exactly once. The meter starts with the first records.
func transform(topic string, count int, output string) {
	transactions := []kgo.Opt{kgo.TransactionalID(output), kgo.FetchIsolationLevel(kgo.ReadCommitted())}
	all := slices.Concat(memberOptions(topic), producerOptions(output, 100, "none", 5*time.Millisecond), transactions)
	session := must(kgo.NewGroupTransactSession(options(all...)...))
	poll := func() kgo.Fetches {
		limited, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		// A whole fetch would take longer than a transaction may.
		fetches := session.PollRecords(limited, 2000)
		check(fetches.Err())
		return fetches
	}
	sent := 0
	send := func(record *kgo.Record) {
		// The consumed record is used again, which spares the garbage collector.
		*record = kgo.Record{Key: record.Key, Value: record.Value[:len(record.Value)-droppedBytes]}
		session.Produce(ctx, record, mustDeliver)
		sent++
	}
	first := poll()
	measure(func() uint64 {
		for sent < count {
			check(session.Begin())
			began := time.Now()
			first.EachRecord(send)
			first = nil
			for sent < count && time.Since(began) < transactionInterval {
				poll().EachRecord(send)
			}
			if !must(session.End(ctx, kgo.TryCommit)) {
				log.Fatal("a transaction was aborted")
			}
		}
		return 0
	})
}
