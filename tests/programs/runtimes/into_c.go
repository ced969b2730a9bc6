// The only way to `spin` is main.main, main.viaGo.
package main

/*
__attribute__((noinline)) static void spin(void) { for (volatile long i = 0; i < 1000000000; i++); }
*/
import "C"

//go:noinline
func viaGo() { C.spin() }

func main() { viaGo() }
