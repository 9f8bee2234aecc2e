package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"
)

func cpuSeconds() float64 {
	var used syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &used))
	return float64(used.Utime.Nano()+used.Stime.Nano()) / 1e9
}

// The peak in Rusage would include that of the process that started this one.
func peakMiB() float64 {
	_, rest, _ := strings.Cut(string(must(os.ReadFile("/proc/self/status"))), "VmHWM:")
	return float64(number(strings.Fields(rest)[0])) / 1024
}

func measure(work func() (checksum uint64)) {
	start, before := time.Now(), cpuSeconds()
	checksum := work()
	wall, cpu := time.Since(start).Seconds(), cpuSeconds()-before
	fmt.Printf("wall_s=%.4f cpu_s=%.4f rss_mib=%.1f checksum=%d", wall, cpu, peakMiB(), checksum)
}

func printPercentiles(times []time.Duration) {
	slices.Sort(times)
	fmt.Printf(" p50_us=%d p99_us=%d", times[len(times)/2].Microseconds(), times[len(times)*99/100].Microseconds())
}
