// Spins in main > outer > (*till).middle > inner, of which the last two are inlined.
package main

import "syscall"

type till struct{ sum int }

var then = func() {}

func cpuMs() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e6
}

func inner(sum int) int {
	for i := 0; i < 200000; i++ {
		sum = sum*31 + i // in inner
	}
	return sum
}

func (t *till) middle() {
	t.sum = inner(t.sum) // in middle
}

//go:noinline
func outer(t *till) {
	for end := cpuMs() + 150; cpuMs() < end; {
		t.middle() // in outer
	}
}

func main() {
	outer(&till{}) // in main
	then()
}
