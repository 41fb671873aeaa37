// Usage: goroutines SCENE. Go stacks of known shapes.
package main

import (
	"os"
	"runtime"
	"syscall"
)

var sink int
var scenes = map[string]func(){"plain": func() { descend(20) }, "deep": func() { descend(500) },
	"collect": collect}

func cpuMs() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return (usage.Utime.Nano() + usage.Stime.Nano()) / 1e6
}

// It has no frame, so the frame pointer is still its caller's.
//
//go:noinline
func frameless(rounds int) {
	for i := 0; i < rounds; i++ {
		sink += i
	}
}

//go:noinline
func spin() {
	for end := cpuMs() + 200; cpuMs() < end; {
		frameless(100000)
	}
}

//go:noinline
func descend(depth int) int {
	var padding [20]int
	padding[depth%20] = depth
	if depth > 1 {
		return descend(depth-1) + padding[sink&15]
	}
	spin()
	return 0
}

type node struct{ next *node }

// The collector marks on a thread's own stack, away from its goroutine's.
func collect() {
	var list *node
	for i := 0; i < 300000; i++ {
		list = &node{list}
	}
	for end := cpuMs() + 300; cpuMs() < end; {
		runtime.GC()
	}
	runtime.KeepAlive(list)
}

func main() {
	done := make(chan bool)
	go func() {
		scenes[os.Args[1]]()
		done <- true
	}()
	<-done
}
