// Goroutines that allocate, sort and encode, which keeps the garbage collector busy too.
package main

import (
	"encoding/json"
	"fmt"
	"sort"
	"sync"
)

func work(rounds int) {
	for round := 0; round < rounds; round++ {
		counts := map[string]int{}
		for number := 0; number < 20000; number++ {
			counts[fmt.Sprint(number*number%9973)]++
		}
		words := make([]string, 0, len(counts))
		for word := range counts {
			words = append(words, word)
		}
		sort.Strings(words)
		if _, err := json.Marshal(counts); err != nil {
			panic(err)
		}
	}
}

func main() {
	var group sync.WaitGroup
	for index := 0; index < 4; index++ {
		group.Add(1)
		go func() {
			defer group.Done()
			work(100)
		}()
	}
	group.Wait()
}
