// Added to shop.go, it goes on to spin in C.
package main

/*
#cgo CFLAGS: -O2 -g
#include "../spin.h"

FRAME static void c_leaf(void) { spin(150); }
*/
import "C"

//go:noinline
func callC() {
	C.c_leaf()
}

func init() {
	then = callC
}
