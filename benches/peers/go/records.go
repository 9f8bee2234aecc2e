package main

import (
	"fmt"
	"os"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Keys and values, as in ../src/records.rs.
type records struct {
	keys   [][]byte
	corpus []byte
	size   int
}

var contentType, source = []byte("application/json"), []byte("checkout-service")

func loadRecords(size int) records {
	keys := make([][]byte, 65536)
	for i := range keys {
		keys[i] = fmt.Appendf(nil, "key-%06d", i)
	}
	return records{keys, must(os.ReadFile(os.Getenv("CORPUS"))), size}
}

func (all *records) at(i int) (key, value []byte) {
	start := i * all.size % (len(all.corpus) - all.size)
	return all.keys[i%len(all.keys)], all.corpus[start : start+all.size]
}

// Makes the record into number i, and keeps the memory of its headers.
func (all *records) fill(record *kgo.Record, i int) *kgo.Record {
	key, value := all.at(i)
	*record = kgo.Record{Key: key, Value: value, Headers: record.Headers[:0]}
	if hasHeaders {
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: "content-type", Value: contentType},
			kgo.RecordHeader{Key: "source", Value: source}, kgo.RecordHeader{Key: "trace-id", Value: value[10:42]})
	}
	return record
}

func checksumOf(record *kgo.Record) uint64 {
	sum := len(record.Key) + len(record.Value) + int(record.Value[0])
	for _, header := range record.Headers {
		sum += len(header.Key) + len(header.Value) + int(header.Value[0])
	}
	return uint64(sum)
}

// Delivered records are used again, which spares the garbage collector.
type spares chan *kgo.Record

func (free spares) take() *kgo.Record {
	select {
	case record := <-free:
		return record
	default:
		return new(kgo.Record)
	}
}

func (free spares) delivered(record *kgo.Record, err error) {
	check(err)
	free <- record
}
