package main

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// For a member of a new group, with the protocol that ottla uses by default (KIP-848).
func memberOptions(topic string) []kgo.Opt {
	group := fmt.Sprint(topic, "-", time.Now().UnixNano())
	return append(retryLikeOttla(), kgo.ConsumerGroup(group), kgo.ServerSideBalancer(), kgo.ConsumeTopics(topic))
}

func consume(topic string, count int) {
	client := connect()
	check(client.Ping(ctx))
	measure(func() uint64 {
		client.AddConsumeTopics(topic)
		return read(client, count)
	})
}

func read(client *kgo.Client, count int) (checksum uint64) {
	for seen := 0; seen < count; {
		fetches := client.PollFetches(ctx)
		check(fetches.Err())
		fetches.EachRecord(func(record *kgo.Record) {
			checksum += checksumOf(record)
			seen++
		})
	}
	return checksum
}

// Each poll accepts the records of the one before.
func share(topic string, count int) {
	group, _, _ := strings.Cut(os.Getenv("SHARE_GROUPS"), ",")
	measure(func() (checksum uint64) {
		client := connect(kgo.ShareGroup(group), kgo.ConsumeTopics(topic), kgo.ShareMaxRecords(10_000))
		checksum = read(client, count)
		client.MarkAcks(kgo.AckAccept)
		check(client.FlushAcks(ctx))
		return checksum
	})
}
