// Adds a scene to goroutines.go, in which Go calls C.
package main

/*
#cgo CFLAGS: -O2 -fomit-frame-pointer
#include "../spin.h"

FRAME void c_leaf(void) { spin(200); }
*/
import "C"

//go:noinline
func callC() {
	C.c_leaf()
}

func init() {
	scenes["c"] = callC
}
