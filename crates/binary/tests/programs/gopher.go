// A known chain of calls, on the main thread.
package main

import "runtime"

var sink int

func init() {
	runtime.LockOSThread()
}

//go:noinline
func leaf() {
	sink++
}

//go:noinline
func middle() {
	leaf()
	sink++
}

func main() {
	middle()
}
